"""DVC imports this folder before it composes conf/ into params.yaml."""

from realgain.pipeline import register_resolvers

register_resolvers()
