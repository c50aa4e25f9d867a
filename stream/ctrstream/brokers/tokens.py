"""Tokens for SASL OAUTHBEARER: from an OAuth server, or signed for Amazon MSK."""

import time
from collections.abc import Callable
from functools import cache, partial
from urllib.parse import quote_plus, urlencode

import msgspec

from ctronline.errors import InputError
from ctrstream.errors import UnavailableError
from ctrstream.extras import require_extra
from ctrstream.requests import Endpoint, basic
from ctrstream.settings import Settings

TokenSource = Callable[[], tuple[str, float]]  # A token, and when it expires in epoch seconds.


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300


def token_source(settings: Settings) -> TokenSource | None:
    if settings.kafka_sasl_mechanism not in ("OAUTHBEARER", "AWS_MSK_IAM"):
        return None
    if not settings.kafka_security.startswith("sasl"):
        raise InputError(f"{settings.kafka_sasl_mechanism} needs --kafka-security sasl_ssl.")
    if settings.kafka_sasl_mechanism == "OAUTHBEARER":
        login = basic(quote_plus(settings.kafka_username), quote_plus(settings.kafka_password))
        return _granted(settings.kafka_token_url, login, settings.kafka_scope, settings.timeout)
    require_extra("msk", "aws_msk_iam_sasl_signer", "AWS_MSK_IAM")
    if not settings.kafka_region:
        raise InputError("AWS_MSK_IAM needs --kafka-region, such as eu-west-1.")
    return partial(_signed, settings.kafka_region)


@cache
def _granted(url: str, login: str, scope: str, timeout: float) -> TokenSource:
    """A process's connections share a token for the first half of its life."""
    endpoint, token, expiry, renewal = Endpoint("The token endpoint", url, login, timeout), "", 0.0, 0.0
    form = urlencode({"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})).encode()

    def source() -> tuple[str, float]:
        nonlocal token, expiry, renewal
        if (now := time.time()) >= renewal:
            status, body = endpoint.ask(form=form)
            try:
                grant = msgspec.json.decode(body, type=_Grant, strict=False)
            except msgspec.DecodeError:
                raise InputError(
                    f"{endpoint.name} gave no token (status {status}). Check the client and the scope."
                ) from None
            token, expiry, renewal = grant.access_token, now + grant.expires_in, now + grant.expires_in / 2
        return token, expiry

    return source


def _signed(region: str) -> tuple[str, float]:
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        token, expiry = MSKAuthTokenProvider.generate_auth_token(region)
    except (BotoCoreError, ClientError) as error:
        raise UnavailableError(f"No token could be signed for MSK: {error}") from None
    return token, expiry / 1000
