"""The demonstration."""

import click


@click.command()
@click.option("--ads", type=click.IntRange(1, 10_000), default=200, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def demo(ads: int, seed: int) -> None:
    """Stream a simulated fleet through the pipeline, and compare the estimates with the truth. Needs no server."""
    import polars as pl

    from ctronline.simulation import Fleet, simulate
    from ctrstream.assembly import make_estimator
    from ctrstream.cli import display
    from ctrstream.pipeline import Batch, Pipeline
    from ctrstream.settings import Settings
    from ctrstream.sinks.frames import FrameSink
    from ctrstream.sources.frames import replay
    from ctrstream.stores.memory import MemoryStore

    fleet, estimator, emitted = simulate(Fleet(ads, seed=seed)), make_estimator(Settings()), list[pl.DataFrame]()
    pipeline = Pipeline[Batch](estimator, MemoryStore(estimator.codec), FrameSink(emitted.append))
    with display.progress("Streaming", fleet.height) as advance:
        for batch in replay(fleet, []):
            pipeline.process(batch)
            advance(len(batch.events))
    rows = (
        pl.concat(emitted)
        .drop_nulls("smoothed_ctr")
        .join(fleet.select("ad_id", "true_ctr", bucket="timestamp"), on=["ad_id", "bucket"])
    )
    display.say(f"Streamed {fleet.height:,} events of {display.counted(ads, 'simulated ad')}, a day at a time.")

    def judge(name: str, estimate: pl.Expr, band: str = "") -> tuple[str, str, str]:
        error = rows.select((estimate / pl.col("true_ctr") - 1).abs().median()).item()
        held = band and f"{rows.select(pl.col('true_ctr').is_between(f'{band}_low', f'{band}_high').mean()).item():.1%}"
        return name, f"{error:.1%}", held

    judged = [
        judge("clicks / impressions", pl.col("clicks") / pl.col("impressions")),
        judge("filtered, the same day", pl.col("ctr"), "ctr"),
        judge("smoothed, 28 days later", pl.col("smoothed_ctr"), "smoothed"),
    ]
    display.show_table("Against the true CTR", ("Estimate", "Median error", "Truth in 95% band"), judged)
