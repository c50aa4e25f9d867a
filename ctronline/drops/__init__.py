"""Drops: how likely one is (`watch`), when it is an incident (`incidents`), and what to announce (`ledger`)."""
