"""Each ad's newest complete row, as a Feast feature view. `feast apply` registers it."""

from feast import Entity, FeatureView, Field, FileSource, PushSource, ValueType
from feast.types import Float64, Int64, String

ad = Entity(name="ad", join_keys=["ad_id"], value_type=ValueType.STRING)

# Feast takes the timestamp's name from a batch source. Online pushes and reads never open the file.
history = FileSource(name="ctr_history", path="history.parquet", timestamp_field="pushed_at")
estimates = PushSource(name="ctr_estimates", batch_source=history)

ad_ctr = FeatureView(
    name="ad_ctr",
    entities=[ad],
    source=estimates,
    schema=[
        Field(name="ad_id", dtype=String),
        Field(name="bucket", dtype=String),
        Field(name="revision", dtype=Int64),
        *(Field(name=name, dtype=Float64) for name in ("ctr", "next_ctr", "next_low", "next_high", "drop_probability")),
    ],
)
