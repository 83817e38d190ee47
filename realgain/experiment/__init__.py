"""Config, runner, ledger and holdout: the only package that knows DVC and git."""
