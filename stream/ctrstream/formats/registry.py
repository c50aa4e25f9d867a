"""A schema registry with Confluent's API."""

import ssl
from urllib.parse import quote

import msgspec

from ctronline.errors import InputError
from ctrstream.errors import UnavailableError
from ctrstream.requests import Endpoint, basic
from ctrstream.settings import Settings

_NOT_FOUND = (40401, 40402, 40403)  # The subject, its version, the schema.
_MOST_REFERENCES = 500


class Reference(msgspec.Struct, frozen=True):
    name: str
    subject: str
    version: int


class Schema(msgspec.Struct):
    text: str = msgspec.field(name="schema", default="")
    kind: str = msgspec.field(name="schemaType", default="AVRO")
    references: list[Reference] = []
    error_code: int = 0


class Registry:
    def __init__(self, settings: Settings) -> None:
        user, secret = settings.registry_username, settings.registry_password
        try:
            tls = ssl.create_default_context(cafile=settings.registry_ca_file or None)
            if settings.registry_cert_file:
                tls.load_cert_chain(settings.registry_cert_file)
        except OSError as error:
            raise InputError(f"The schema registry's certificate files cannot be used: {error}") from None
        login = basic(user, secret) if user else f"Bearer {secret}" * bool(secret)
        self._endpoint = Endpoint(
            "The schema registry (--registry)", settings.registry.rstrip("/"), login, settings.timeout, tls
        )
        self._kind, self._query = settings.format.upper(), "?format=serialized" * (settings.format == "protobuf")

    def schemas(self, schema_id: int) -> list[tuple[str, str]]:
        """The name and text of all that it refers to, dependencies first, and then its own. Or a `ValueError`."""
        found: dict[Reference, str] = {}
        seen: set[Reference] = set()

        def follow(schema: Schema) -> str:
            for each in schema.references:
                if each not in seen and len(seen) < _MOST_REFERENCES:
                    seen.add(each)
                    found[each] = follow(self._get(f"/subjects/{quote(each.subject, safe='')}/versions/{each.version}"))
            return schema.text

        own = follow(self._get(f"/schemas/ids/{schema_id}"))
        return [*((each.name, text) for each, text in found.items()), ("", own)]

    def _get(self, path: str) -> Schema:
        status, body = self._endpoint.ask(path + self._query)
        try:
            schema = msgspec.json.decode(body, type=Schema)
        except msgspec.DecodeError:
            schema = Schema()
        if schema.error_code in _NOT_FOUND:
            raise ValueError(f"the registry has nothing at {path}")
        if not schema.text:
            raise UnavailableError(
                f"{self._endpoint.name} answered with no schema, and status {status}. Check its URL."
            )
        if schema.kind != self._kind:
            raise ValueError(f"its schema is {schema.kind[:20]}, but the topic's format is {self._kind.lower()}")
        return schema
