"""Providers, the call store, retries and prices."""
