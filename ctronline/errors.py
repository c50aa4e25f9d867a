"""The errors that callers are expected to catch."""


class CtrOnlineError(Exception):
    """Something the user can mend. The message says what was wrong and what to do."""


class InputError(CtrOnlineError, ValueError):
    """Data or settings that cannot be used."""


class StateError(CtrOnlineError):
    """Stored state that is damaged, or was made under incompatible settings."""
