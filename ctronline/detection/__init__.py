"""Incidents: `monitor` takes each detector along the walks, and `ledger` says what to announce."""
