"""Every setting, defined once. Flags, `CTRONLINE_*` variables and the TOML file all derive from `Settings`."""

import hashlib
import os
import tomllib
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta

from ctronline.errors import InputError

ENVIRONMENT_PREFIX = "CTRONLINE_"

_NAME = r"^[A-Za-z0-9._-]{1,200}$"  # Valid in a topic name, and free of Redis's hash tags and patterns.
TopicKind = Literal["events", "estimates", "groups", "alerts", "rejected"]
Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


def _about(section: str, description: str, *, flag: bool = True, **limits: Any) -> Meta:
    """Secrets have no flag, since other users can read a command line."""
    return Meta(description=description, extra={"section": section, "flag": flag}, **limits)


class CalendarSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    timezone: str = "UTC"
    country: str | None = None
    holidays: tuple[date, ...] = ()
    rest_day: Weekday = "sunday"


Format = Literal["json", "avro", "protobuf", "json-schema"]
TypeWords = dict[str, Literal["impression", "click", "ignore"]]


class TopicSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One topic's own values of the settings with these names."""

    format: Format | None = None
    implied_type: Literal["", "impression", "click"] | None = None
    type_words: TypeWords | None = None
    mode: Literal["auto", "add", "replace"] | None = None
    ad_id_field: str | tuple[str, ...] | None = None
    labels_field: str | tuple[str, ...] | None = None
    timestamp_field: str | None = None
    impressions_field: str | None = None
    clicks_field: str | None = None
    type_field: str | None = None
    mode_field: str | None = None
    calendar_field: str | None = None
    event_id_field: str | None = None


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    interval: Annotated[Literal["day", "hour"], _about("calendar", "Length of a bucket.")] = "day"
    timezone: Annotated[str, _about("calendar", "IANA zone whose days and hours are the buckets.")] = "UTC"
    country: Annotated[str, _about("calendar", "Whose public holidays to use, such as JP or DE-BY.")] = ""
    holidays: Annotated[tuple[date, ...], _about("calendar", "Your own holidays, separated by commas.")] = ()
    rest_day: Annotated[Weekday, _about("calendar", "The weekday that holidays behave like.")] = "sunday"
    calendars: Annotated[
        dict[str, CalendarSettings], _about("calendar", "Further calendars, which events may name.", flag=False)
    ] = {}

    lag: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        _about("model", "Buckets that smoothing waits for and events may be late: 28 for days, 72 for hours."),
    ] = None
    settle_every: Annotated[
        Annotated[int, Meta(ge=1, le=24)] | None,
        _about("worker", "Smoothed rows leave so many buckets at a time: 4 for days, 12 for hours. 1 holds none back."),
    ] = None
    engine: Annotated[
        Literal["mixture", "bootstrap"], _about("model", "The default filter, or the reference method's (days only).")
    ] = "mixture"
    model: Annotated[str, _about("model", "A model file from `ctronline fit`. It brings its engine with it.")] = ""
    particles: Annotated[int | None, _about("model", "Of the bootstrap engine. Default: 10,000.")] = None
    sigma_v: Annotated[float | None, _about("model", "Its daily noise. Default: 0.1.")] = None
    sigma_delta: Annotated[float | None, _about("model", "Its trend noise. Default: exp(-5).")] = None
    sigma_epsilon: Annotated[float | None, _about("model", "Its weekday noise. Default: exp(-7).")] = None

    min_drop: Annotated[float, _about("alerts", "The least fall in CTR worth an incident.", ge=0.05, le=0.99)] = 0.25
    min_lost_clicks: Annotated[float, _about("alerts", "The fewest lost clicks worth one.", ge=0, le=1e15)] = 20.0
    alertmanager: Annotated[tuple[str, ...], _about("worker", "URLs of its instances, separated by commas.")] = ()
    alert_refresh: Annotated[float, _about("worker", "Seconds between refreshes of open alerts.", ge=0.5, le=3600)] = (
        60.0
    )
    mix_alerts: Annotated[
        Literal["off", "on"], _about("worker", "Whether a group pages when only the mix of its ads has changed.")
    ] = "off"
    page_url: Annotated[str, _about("worker", "Where people reach `ctronline serve`, for links in alerts.")] = (
        "http://127.0.0.1:8050/"
    )
    group_by: Annotated[
        tuple[str, ...], _about("groups", "Labels, separated by commas. Each of their values is a group.", max_length=8)
    ] = ()
    max_groups: Annotated[int, _about("groups", "Most groups.", ge=1, le=10**6)] = 10_000
    watch_ads: Annotated[
        tuple[str, ...],
        _about("groups", "Up to 100 ads that get gauges and volume incidents, separated by commas.", max_length=100),
    ] = ()
    watch_groups: Annotated[
        tuple[str, ...],
        _about(
            "worker",
            "Up to 100 groups that get gauges, such as campaign=spring. `all` has them anyway.",
            max_length=100,
        ),
    ] = ()
    group_wait: Annotated[
        float, _about("worker", "Seconds that groups wait for the rest of a bucket's events.", ge=0, le=86_400)
    ] = 10.0
    silence: Annotated[
        float,
        _about("worker", "Seconds without events until an ad is silent. Default: 4 days, or 25 hours.", ge=0, le=1e9),
    ] = 0.0
    retention_days: Annotated[float, _about("worker", "Days that a silent ad's state is kept.", gt=0, le=1e6)] = 400.0

    remembered_ids: Annotated[
        int,
        _about(
            "events",
            "A bucket's event ids are forgotten early once the ad's later buckets have so many.",
            ge=1,
            le=10**9,
        ),
    ] = 2_000_000
    mode: Annotated[
        Literal["auto", "add", "replace"],
        _about("events", "Whether events that state no mode add or restate. Auto adds, except in published totals."),
    ] = "auto"
    ad_id_field: Annotated[
        tuple[str, ...], _about("events", "Column or JSON path of the id. Several, separated by commas, are joined.")
    ] = ()
    timestamp_field: Annotated[str, _about("events", "Column or JSON path of the date or time.")] = ""
    impressions_field: Annotated[str, _about("events", "Column or JSON path of the impressions.")] = ""
    clicks_field: Annotated[str, _about("events", "Column or JSON path of the clicks.")] = ""
    type_field: Annotated[str, _about("events", "Column or JSON path of a raw event's type, or 'none'.")] = ""
    mode_field: Annotated[str, _about("events", "Column or JSON path of the mode, or 'none'.")] = ""
    calendar_field: Annotated[str, _about("events", "Column or JSON path of the calendar's name, or 'none'.")] = ""
    event_id_field: Annotated[str, _about("events", "Column or JSON path of the event's own id, or 'none'.")] = ""
    labels_field: Annotated[
        tuple[str, ...], _about("events", "Columns or JSON paths of labels, or of objects of them, or 'none'.")
    ] = ()

    type_words: Annotated[
        TypeWords, _about("events", "Your words for types, as in ad_view=impression,ad_click=click,hover=ignore.")
    ] = {}
    implied_type: Annotated[
        Literal["", "impression", "click"],
        _about("events", "The type of events that have neither a type nor counts.", flag=False),
    ] = ""

    encoding: Annotated[
        str, _about("files", "Of a text file that is not UTF-8 or UTF-16, such as windows-1252 or shift-jis.")
    ] = ""
    hour_field: Annotated[str, _about("files", "Column of the hour, where the date has its own, or 'none'.")] = ""
    one_ad: Annotated[str, _about("files", "Read the whole table as one ad, with this id.")] = ""
    sheet: Annotated[str, _about("files", "The workbook's sheet, if several hold a table.")] = ""
    date_order: Annotated[Literal["auto", "dmy", "mdy", "ymd"], _about("files", "How to read 01/02/03.")] = "auto"
    decimal_mark: Annotated[
        Literal["auto", "point", "comma"], _about("files", "With 'comma', 1.000 is a thousand. With 'point', 1,000 is.")
    ] = "auto"
    totals: Annotated[
        Literal["auto", "skip", "keep"], _about("files", "What to do with dated rows whose id is a word like 'Total'.")
    ] = "auto"

    query_field: Annotated[str, _about("intent", "Column or JSON path of the search query.")] = ""
    all_clicks_field: Annotated[str, _about("intent", "That of the clicks on ads and other results together.")] = ""
    organic_clicks_field: Annotated[str, _about("intent", "That of the clicks on other results than ads.")] = ""
    intent_model: Annotated[str, _about("serve", "A model file from `ctronline intent train`, for /api/intent.")] = ""

    prefix: Annotated[str, _about("names", "Start of the default topic, group and Redis key names.", pattern=_NAME)] = (
        "ctr"
    )
    events_topic: Annotated[
        tuple[str, ...],
        _about(
            "kafka", "Up to 16, separated by commas. Add new ones at the end. Default: PREFIX.events.", max_length=16
        ),
    ] = ()
    topics: Annotated[
        dict[str, TopicSettings],
        _about("kafka", "Each events topic's own format, fields and implied type.", flag=False),
    ] = {}
    format: Annotated[Format, _about("kafka", "Of events. All but json are in Confluent's wire format.")] = "json"
    registry: Annotated[str, _about("kafka", "URL of the schema registry, for avro and protobuf.")] = ""
    registry_username: Annotated[str, _about("kafka", "Its user.")] = ""
    registry_password: Annotated[
        str, _about("kafka", "Its password or, without a user, a bearer token.", flag=False)
    ] = ""
    registry_ca_file: Annotated[str, _about("kafka", "PEM file of authorities for it. Default: the system's.")] = ""
    registry_cert_file: Annotated[str, _about("kafka", "PEM client certificate for it, with its key.")] = ""
    estimates_topic: Annotated[str, _about("worker", "Default: PREFIX.estimates.")] = ""
    alerts_topic: Annotated[str, _about("worker", "Default: PREFIX.alerts.")] = ""
    groups_topic: Annotated[str, _about("worker", "Default: PREFIX.groups.")] = ""
    rejected_topic: Annotated[str, _about("worker", "Default: PREFIX.rejected.")] = ""
    group: Annotated[str, _about("worker", "Consumer group. Default: PREFIX.")] = ""

    kafka: Annotated[str, _about("kafka", "Brokers as HOST:PORT, separated by commas.")] = "127.0.0.1:9092"
    kafka_client: Annotated[
        Literal["kafka-python", "confluent"], _about("kafka", "The faster confluent needs the extra of that name.")
    ] = "kafka-python"
    partitions: Annotated[int, _about("kafka", "Partitions of topics that are created.", ge=1, le=10_000)] = 12
    replication: Annotated[
        int, _about("kafka", "Replicas of topics that are created. 0 takes 3, or fewer in a smaller cluster.", ge=0)
    ] = 0
    kafka_security: Annotated[
        Literal["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"], _about("kafka", "Security protocol.")
    ] = "plaintext"
    kafka_ca_file: Annotated[str, _about("kafka", "PEM file of trusted authorities. Default: the system's.")] = ""
    kafka_cert_file: Annotated[str, _about("kafka", "PEM client certificate, for mutual TLS.")] = ""
    kafka_key_file: Annotated[str, _about("kafka", "PEM key of that certificate.")] = ""
    kafka_key_password: Annotated[str, _about("kafka", "Password of that key.", flag=False)] = ""
    kafka_sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"],
        _about("kafka", "SASL mechanism."),
    ] = "PLAIN"
    kafka_username: Annotated[str, _about("kafka", "SASL user, or OAuth client id.")] = ""
    kafka_password: Annotated[str, _about("kafka", "SASL password, or OAuth client secret.", flag=False)] = ""
    kafka_token_url: Annotated[str, _about("kafka", "OAuth token endpoint, for OAUTHBEARER.")] = ""
    kafka_scope: Annotated[str, _about("kafka", "OAuth scope.")] = ""
    kafka_region: Annotated[str, _about("kafka", "AWS region, for AWS_MSK_IAM.")] = ""
    kafka_options: Annotated[
        dict[str, Any], _about("kafka", "Further options, under the chosen client's own names.", flag=False)
    ] = {}

    redis: Annotated[str, _about("redis", "redis:// or rediss:// URL.")] = "redis://127.0.0.1:6379"
    redis_sentinels: Annotated[
        tuple[str, ...], _about("redis", "HOST:PORT of each Sentinel. The URL's host is then the master's name.")
    ] = ()
    redis_password: Annotated[str, _about("redis", "Password, if the URL has none.", flag=False)] = ""
    redis_prefix: Annotated[str, _about("redis", "Start of every key. Default: PREFIX.", pattern=f"^$|{_NAME}")] = ""
    redis_hash_tags: Annotated[
        Literal["auto", "always"], _about("redis", "Behind a sharding proxy, 'always'. Auto tags keys in a Cluster.")
    ] = "auto"
    redis_groups: Annotated[
        int, _about("redis", "Groups that ads hash into, each in one slot. Fixed at first start.", ge=1, le=4096)
    ] = 32

    settings_version: Annotated[
        int, _about("worker", "Raise it to change settings while workers that have the old ones still run.", ge=0)
    ] = 0
    batch_size: Annotated[int, _about("worker", "Most messages in a batch.", ge=1, le=100_000)] = 20_000
    gather_seconds: Annotated[
        float, _about("worker", "How long raw events are gathered before their ads are stepped.", ge=0, le=60)
    ] = 5.0
    click_delay: Annotated[
        Literal["learn", "none"], _about("worker", "With 'none', a bucket is complete as soon as its ad's next begins.")
    ] = "learn"
    heads_megabytes: Annotated[
        float, _about("worker", "Memory for ads' newest clouds, which spare most of each walk.", ge=0, le=10**6)
    ] = 1024.0
    session_timeout: Annotated[
        float, _about("worker", "Seconds before a dead worker's partitions go to another.", ge=1, le=300)
    ] = 10.0
    timeout: Annotated[float, _about("names", "Seconds to wait for Kafka or Redis to answer.", ge=1, le=300)] = 15.0
    metrics_host: Annotated[str, _about("worker", "Address of /metrics, /healthz and /readyz.")] = "127.0.0.1"
    metrics_port: Annotated[int, _about("worker", "Their port. 0 takes a free one.", ge=0, le=65535)] = 9108
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _about("worker", "Least level logged.")] = "info"

    host: Annotated[str, _about("serve", "Address of the API and the page. Any but loopback needs a token.")] = (
        "127.0.0.1"
    )
    port: Annotated[int, _about("serve", "Their port. 0 takes a free one.", ge=0, le=65535)] = 8050
    token: Annotated[str, _about("serve", "What clients must send as `Authorization: Bearer TOKEN`.", flag=False)] = ""
    allowed_hosts: Annotated[
        tuple[str, ...], _about("serve", "Further Host names to answer on loopback, such as a proxy's.")
    ] = ()

    def __repr__(self) -> str:
        return "Settings(...)"  # Some are secret.

    def __rich_repr__(self) -> list[Any]:
        return []

    @classmethod
    def names_in(cls, *sections: str) -> list[str]:
        return [name for name, kind in cls.__annotations__.items() if get_args(kind)[-1].extra["section"] in sections]

    def values_in(self, *sections: str) -> dict[str, Any]:
        """As JSON has them."""
        return msgspec.json.decode(
            msgspec.json.encode({name: getattr(self, name) for name in self.names_in(*sections)})
        )

    def digest(self, sections: Sequence[str], *more: object) -> str:
        """Changes when any of these sections' settings does, or anything in `more`."""
        values = {name: getattr(self, name) for name in self.names_in(*sections)}
        stated = {name: value for name, value in values.items() if value != getattr(Settings(), name)}
        if self.labels_field and "labels_field" in stated:  # As it is typed, which is how stored digests have it.
            stated["labels_field"] = ",".join(self.labels_field)
        return hashlib.sha256(msgspec.json.encode([stated, more])).hexdigest()[:20]

    @property
    def consumer_group(self) -> str:
        return self.group or self.prefix

    def topic(self, kind: TopicKind) -> str:
        """Of several topics of events, the first."""
        return self.event_topics[0] if kind == "events" else getattr(self, f"{kind}_topic") or f"{self.prefix}.{kind}"

    @property
    def event_topics(self) -> tuple[str, ...]:
        return self.events_topic or (f"{self.prefix}.events",)

    def of_topic(self, topic: str) -> "Settings":
        own = msgspec.to_builtins(self.topics.get(topic, TopicSettings()))
        joined = {
            name: _parts(text) for name in ("ad_id_field", "labels_field") if isinstance(text := own.get(name), str)
        }
        return msgspec.structs.replace(self, **own | joined)

    @property
    def writable_topic(self) -> str:
        """Where `publish` and `replay` send their JSON."""
        for topic in self.event_topics:
            if self.of_topic(topic).format == "json":
                return topic
        raise InputError("This sends JSON, which none of the events topics holds. Add one that does to --events-topic.")

    def __post_init__(self) -> None:
        if len(set(self.event_topics)) < len(self.event_topics):
            raise ValueError("events_topic names a topic twice")
        if unknown := self.topics.keys() - set(self.event_topics):
            raise ValueError(f"topics has {unknown.pop()!r}, which events_topic does not name")


def stated_settings(flags: Mapping[str, Any], file: Path | None) -> dict[str, Any]:
    """Those that the user set, unchecked. Flags win over the environment, which wins over the file."""
    from_environment = {
        name: os.environ[variable]
        for name in Settings.__struct_fields__
        if os.environ.get(variable := ENVIRONMENT_PREFIX + name.upper())
    }
    return _read_file(file) | from_environment | {name: value for name, value in flags.items() if value is not None}


def load_settings(flags: Mapping[str, Any] = {}, file: Path | None = None) -> Settings:
    given = stated_settings(flags, file)
    try:
        for field in msgspec.structs.fields(Settings):
            if isinstance(text := given.get(field.name), str):
                if isinstance(field.default, tuple):
                    given[field.name] = _parts(text)
                elif field.name == "type_words" and not text.lstrip().startswith("{"):
                    given[field.name] = {
                        word: kind for word, _, kind in (each.rpartition("=") for each in _parts(text))
                    }
                elif field.default_factory is dict:
                    given[field.name] = msgspec.json.decode(text)
        return msgspec.convert(given, Settings, strict=False)
    except msgspec.DecodeError as error:
        raise InputError(f"Bad setting: {str(error).replace('`$.', '`')}. docs/settings.md lists them all.") from None


def _parts(text: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split(",") if part.strip())


def _read_file(file: Path | None) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text("utf-8-sig")) if file else {}
    except ValueError as error:
        raise InputError(f"{file} is not valid TOML: {error}") from None
