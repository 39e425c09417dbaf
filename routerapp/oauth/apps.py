from django.apps import AppConfig


class ToolkitConfig(AppConfig):
    """django-oauth-toolkit, whose imports would slow every command. Its models load with `config.urls` instead."""

    name = "oauth2_provider"

    def import_models(self) -> None:
        assert self.apps is not None
        self.models = self.apps.all_models[self.label]
