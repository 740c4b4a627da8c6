"""The parts of a recipe that also take the keys of plug-ins."""

from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, ConfigDict, ValidationError, ValidationInfo

from episeal.recipe import plugins
from episeal.recipe.descriptors import Check, Plugin
from episeal.recipe.mistakes import Mistake, mistakes_in
from episeal.recipe.section import Refused, Section, UnknownKey, hint_for


def _unless_refused(value: Any) -> Any:
    if isinstance(value, Refused | UnknownKey):
        raise ValueError  # `mistakes_in` words it
    return value


def typed_by(plugin: Plugin, given: Any) -> tuple[dict[str, Any], list[Mistake]]:
    """Validate a plug-in's keys. Return those without their default value as plain data, and the mistakes."""
    with plugin.running():
        try:
            settings = plugin.settings.model_validate(given)
        except ValidationError as invalid:
            return {}, mistakes_in(invalid)
        return settings.given, list(settings.contradictions())


class Extensible(Section):
    """It keeps the keys of plug-ins as plain data, so a stored plan loads where they are not installed."""

    KIND: ClassVar[type[Plugin]]

    model_config = ConfigDict(extra="allow", json_schema_extra={"additionalProperties": False})
    __pydantic_extra__: dict[str, Annotated[Any, AfterValidator(_unless_refused)]]

    @classmethod
    def _other_keys(cls, others: dict[str, Any], own: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        is_stored = info.mode == "json"
        return others if is_stored else cls._plugin_keys(others, own)

    @classmethod
    def _plugin_keys(cls, others: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
        """Return the typed values, with a `Refused` or an `UnknownKey` in place of each wrong one."""
        raise NotImplementedError

    @classmethod
    def _unknown(cls, key: str, of_plugins: list[str]) -> UnknownKey:
        hint = hint_for(key, [*cls.key_names(), *of_plugins])
        broken = plugins.broken(cls.KIND)
        return UnknownKey(f"{hint} If it is a plug-in's: {broken}" if broken else hint)

    @property
    def of_plugins(self) -> dict[str, Any]:
        return self.model_extra or {}


class NamesChecks(Extensible):
    """A plug-in's check runs if its name is a key here. The value has its settings, and may be empty."""

    place = "under `check`"
    KIND = Check

    @classmethod
    def _plugin_keys(cls, others: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
        if not others:  # a dataset's default is made on import, which is too early to load plug-ins
            return {}
        checks = {name: check for name, check in plugins.working(Check).items() if check.package}
        result: dict[str, Any] = {}
        for name, given in others.items():
            if name in checks:
                typed, mistakes = typed_by(checks[name], {} if given is None else given)
                result[name] = Refused([mistake.below(name) for mistake in mistakes]) if mistakes else typed
            else:
                result[name] = cls._unknown(name, list(checks))
        return result
