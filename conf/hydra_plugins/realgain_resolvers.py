"""DVC imports this folder before it composes conf/ into params.yaml."""

from realgain.experiment.resolvers import register_resolvers

register_resolvers()
