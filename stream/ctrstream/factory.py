"""The objects that the settings describe."""

from pathlib import Path

import msgspec

from ctronline import BootstrapModel, Calendar, Rules, model_from_bytes
from ctronline.errors import InputError
from ctronline.surface import DEFAULT_CALENDAR, Estimator, Grouping, Model, make_engine
from ctrstream.settings import CalendarSettings, Settings
from ctrstream.wire.decoding import Decoder
from ctrstream.wire.json_decoder import JsonDecoder

_MAX_MODEL_BYTES = 256 << 20


def make_calendar(settings: Settings | CalendarSettings) -> Calendar:
    return Calendar(settings.timezone, settings.country or None, settings.holidays, settings.rest_day)


def calendar_names(settings: Settings) -> list[str]:
    """In the order of an estimator's."""
    return [DEFAULT_CALENDAR, *settings.calendars]


def make_calendars(settings: Settings) -> dict[str, Calendar]:
    return {DEFAULT_CALENDAR: make_calendar(settings)} | {
        name: make_calendar(each) for name, each in settings.calendars.items()
    }


def make_estimator(settings: Settings, threads: int | None = None, model_file: bytes | None = None) -> Estimator:
    """`model_file` is the content of `settings.model`, if the caller has it."""
    calendars = {name: make_calendar(given) for name, given in settings.calendars.items()}
    model_file = read_model_file(settings) if model_file is None else model_file
    engine, rules = (
        make_engine(settings.interval, _make_model(settings, model_file)),
        Rules(settings.min_drop, settings.min_lost_clicks),
    )
    return Estimator(
        engine,
        settings.lag,
        make_calendar(settings),
        calendars,
        rules,
        settle_every=settings.settle_every,
        remembered_ids=settings.remembered_ids,
        threads=threads,
        grouping=Grouping.of(settings.group_by, settings.watch_ads, settings.max_groups),
    )


def make_decoders(settings: Settings) -> dict[str, Decoder]:
    """For each topic of events."""
    return {topic: _make_decoder(settings.of_topic(topic)) for topic in settings.event_topics}


def _make_decoder(settings: Settings) -> Decoder:
    if settings.format == "json":
        return JsonDecoder(settings)
    from ctrstream.formats.framed import FramedDecoder

    return FramedDecoder(settings)


def _make_model(settings: Settings, model_file: bytes) -> Model | None:
    try:
        model = model_from_bytes(model_file) if settings.model else None
    except InputError as error:
        raise InputError(f"{settings.model}: {error}") from None
    sigmas = {name: getattr(settings, f"sigma_{name}") for name in ("v", "delta", "epsilon")}
    sigmas = {name: value for name, value in sigmas.items() if value is not None}
    if settings.engine == "bootstrap" and model is None:
        model = BootstrapModel()
    if isinstance(model, BootstrapModel):
        replace = msgspec.structs.replace
        return replace(model, particles=settings.particles or model.particles, sigmas=replace(model.sigmas, **sigmas))
    if settings.engine == "bootstrap":
        raise InputError(f"{settings.model} is for the mixture engine. `ctronline fit --grid` makes a bootstrap model.")
    if sigmas or settings.particles:
        raise InputError("Particles and sigmas are settings of --engine bootstrap. The mixture engine learns its own.")
    return model


def read_model_file(settings: Settings) -> bytes:
    """Empty for the default model."""
    if not settings.model:
        return b""
    try:
        with Path(settings.model).open("rb") as file:
            return file.read(_MAX_MODEL_BYTES)
    except OSError as error:
        raise InputError(f"{settings.model}: {error.strerror}") from None
