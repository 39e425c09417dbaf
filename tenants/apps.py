from django.apps import AppConfig


class TenantsConfig(AppConfig):
    name = "tenants"
    verbose_name = "Gateway"

    def ready(self) -> None:
        from tenants import homes, revisions  # noqa: F401  (connects their receivers)
