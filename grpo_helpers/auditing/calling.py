"""Calling somebody's function: each argument gets a probe's data, a given value or a usual one."""

import functools
import inspect
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import fields, is_dataclass
from inspect import Parameter
from typing import Any

import numpy as np
import torch

from grpo_helpers.auditing import names
from grpo_helpers.checking import isolation, output

Supply = Callable[[str], Any]
"""From a role, such as "old_logp", to its value in one call."""

_SIMPLEST = ("logp", "old_logp", "ref_logp", "advantages", "mask")
_ADAPTER = f"`lambda {', '.join(_SIMPLEST)}: ...`"


class CannotAudit(ValueError):
    """The function cannot be measured. The message says what to do."""


class CallFailed(Exception):
    """The function raised, or its result is of no use. Another form of input may work."""


class Subject:
    """The function under audit, and the role of each of its arguments."""

    def __init__(self, function: Any, given: Mapping[str, Any]) -> None:
        if not callable(function):
            raise CannotAudit(
                f"`audit` takes a function, and this is of type {type(function).__name__}. "
                "Pass the function itself, without calling it."
            )
        self.name = _name(function)
        self.given = dict(given)
        self.assumed: dict[str, Any] = {}
        """The usual values that stood in for settings with no default."""
        self.fill_nones = False
        """Whether settings that default to None get a usual value too."""
        self.shapes: dict[str, str] = {}
        """For a role that was given as "advantages[N,1]", the part in brackets."""
        self._read: set[str] = set()
        self.function = function
        self.parameters = _parameters(function)
        self.is_loss = self._takes_logp()
        self.roles = self._roles()
        self.takes = set(self.roles.values())
        """Grows as the function reads fields of a record."""

    def _takes_logp(self) -> bool:
        roles = {self._role(name, True) for name in {*self.parameters, *self.given}}
        other = {self._role(name, False) for name in {*self.parameters, *self.given}}
        if roles & {*names.POLICY_ROLES, "advantages"}:
            return True
        return not other & {"rewards", "token_rewards", "reward_fn"} and "advantage" not in (
            self.name.lower()
        )

    def _role(self, name: str, is_loss: bool) -> str | None:
        if name not in self.given:
            return names.role_of(name, is_loss)
        if not isinstance(self.given[name], str):
            return None
        role, _, shape = self.given[name].replace(" ", "").rstrip("]").partition("[")
        if role not in (names.LOSS_ROLES if is_loss else names.ADVANTAGE_ROLES):
            return None
        if shape:
            self.shapes[role] = shape
        return role

    def _roles(self) -> dict[str, str]:
        found = {name: self._role(name, self.is_loss) for name in self.parameters}
        roles = {name: role for name, role in found.items() if role}
        if (older := names.older_of_two(roles)) and older not in self.given:
            roles[older] = "old_logp"
        if (samplers := names.samplers_of_two(roles)) and samplers not in self.given:
            roles[samplers] = "sampler_logp"
        kept: dict[str, str] = {}
        for name in sorted(roles, key=self._is_optional):
            role, default = roles[name], self.parameters[name].default
            is_extra = role in (
                *kept.values(),
                "record",
                "response_flags",
                "token_count",
                "response_count",
            )
            is_setting = isinstance(default, int | float | str) and not role.startswith("group")
            if not (self._is_optional(name) and (is_extra or is_setting)):
                kept[name] = role
        current = [name for name, role in kept.items() if role in ("logp", "probs")]
        if len(current) > 1:
            raise CannotAudit(
                f"`{current[0]}` and `{current[1]}` both look like the policy's log-probabilities. "
                f'Say what the other is, as in `audit(fn, {current[1]}="old_logp")` or '
                f"`--arg {current[1]}=old_logp`."
            )
        return kept

    def leave_out(self, *roles: str) -> list[str]:
        """Stop passing the optional arguments that have these roles. Returns their names."""
        gone = [n for n, role in self.roles.items() if role in roles and self._is_optional(n)]
        self.roles = {name: role for name, role in self.roles.items() if name not in gone}
        self.takes, self.assumed, self.fill_nones = set(self.roles.values()), {}, False
        return gone

    def _is_optional(self, name: str) -> bool:
        return self.parameters[name].default is not Parameter.empty and name not in self.given

    @contextmanager
    def contained(self) -> Iterator[None]:
        """Inside, the function cannot print, exit, hang or change the caller's random numbers."""
        with ExitStack() as stack:
            self.watchdog = stack.enter_context(closing(isolation.TimeLimiter()))
            stack.enter_context(isolation.standard_state())
            stack.enter_context(output.captured())
            if "torch._dynamo" in sys.modules:  # Else each new shape would be compiled.
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            if inspect.isclass(self.function):
                self._construct()
            yield

    def _construct(self) -> None:
        kind = self.function
        arguments = {}
        for name, parameter in _signature(kind).parameters.items():
            if name in self.given or _is_required(parameter):
                arguments[name] = self.setting(name)
        try:
            self.function = self.guarded(lambda: kind(**arguments))
        except CallFailed as error:
            raise CannotAudit(
                f"`{self.name}` could not be constructed: {error}. Pass an instance of it."
            ) from None

    def call(self, supply: Supply) -> Any:
        positional, named = [], {}
        for name, parameter in self.parameters.items():
            if name in self.roles:
                role = self.roles[name]
                value = RecordStandIn(self, supply) if role == "record" else supply(role)
            elif name in self.given or _is_required(parameter):
                value = self.setting(name)
            elif self.fill_nones and parameter.default is None:
                is_record = names.role_of(name, self.is_loss) == "record"
                value = RecordStandIn(self, supply) if is_record else self.setting(name, None)
            elif parameter.kind is Parameter.POSITIONAL_ONLY:
                value = parameter.default
            else:
                continue
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                named[name] = value
        for name in self.given.keys() - self.parameters.keys() - self._read:
            if _takes_any_keyword(self.function) and not self._role(name, self.is_loss):
                named[name] = self.given[name]
        # The same draws in every call, for a function that draws.
        torch.default_generator.manual_seed(0)
        np.random.seed(0)
        random.seed(0)
        return self.guarded(lambda: self.function(*positional, **named))

    def guarded(self, work: Callable[[], Any]) -> Any:
        try:
            with self.watchdog.time_limit():
                return work()
        except (KeyboardInterrupt, CannotAudit):
            raise
        except BaseException as error:
            where = isolation.learners_line(error)
            problem = isolation.summary(error) + f" ({where})" * bool(where)
            if isinstance(error, Exception):
                raise CallFailed(problem) from None
            raise CannotAudit(f"`{self.name}` was stopped: {problem}") from None

    def setting(self, name: str, default: Any = Parameter.empty) -> Any:
        if name in self.given:
            self._read.add(name)
            return self.given[name]
        if (usual := names.usual_value(name, self.is_loss)) is not None:
            self.assumed[name] = usual
            return usual
        if default is not Parameter.empty:
            return default
        if name in ("model", "policy") or "logits" in name:
            raise CannotAudit(
                f"`{self.name}` takes `{name}`, and an audit starts from log-probabilities. Move "
                f"the lines that follow them into a function of their own, or wrap it: {_ADAPTER}."
            )
        roles = _SIMPLEST if self.is_loss else ("rewards", "group_size", "group_ids")
        raise CannotAudit(
            f"`{self.name}` needs `{name}`, which is not a usual name. Say which of "
            f"{', '.join(roles)} it is, or give it a value: `audit(fn, {name}=...)` in Python, "
            f"`--arg {name}=...` in the command."
        )

    def field(self, name: str, supply: Supply, default: Any = Parameter.empty) -> Any:
        """What the function gets when it reads `name` from a record."""
        role = self._role(name, self.is_loss)
        if role == "logp" and name not in self.given and "logp" in self.roles.values():
            role = "old_logp"  # A record of a rollout holds the scores of its time.
        if role is None:
            is_asked = name in self.given or default is Parameter.empty
            return self.setting(name) if is_asked else default
        self._read.add(name)
        self.takes.add(role)
        return RecordStandIn(self, supply) if role == "record" else supply(role)

    def first_working(self, attempt: Callable[[], Any]) -> Any:
        """`attempt()`, tried again with usual values for the settings that default to None."""
        try:
            result = attempt()
        except CallFailed as first:
            self.fill_nones = True
            try:
                result = attempt()
            except CallFailed:
                raise CannotAudit(
                    f"`{self.name}` failed on every form of input that was tried. The first time: "
                    f"{str(first).rstrip('.')}. Mend that, give its settings, or wrap it: "
                    + (_ADAPTER if self.is_loss else "`lambda rewards, group_size: ...`")
                ) from None
        unused = sorted(self.given.keys() - self.parameters.keys() - self._read)
        if unused and not _takes_any_keyword(self.function):
            raise CannotAudit(
                f"`{self.name}` has no argument `{unused[0]}`. Name one of its own: "
                f"{', '.join(self.parameters)}."
            )
        return result


class RecordStandIn:
    """Stands in for a batch, a configuration or `self`, with fields found by their names."""

    def __init__(self, subject: Subject, supply: Supply) -> None:
        self._field = functools.partial(subject.field, supply=supply)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._field(name)

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str):
            raise TypeError("the stand-in for this argument has named fields, and no rows")
        return self._field(name)

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def get(self, name: str, default: Any = None) -> Any:
        return self._field(name, default=default)


def parts(result: Any) -> list[tuple[Any, Any]]:
    """The keys and items of a tuple, dict or object that was returned."""
    if isinstance(result, Mapping):
        return list(result.items())
    if is_dataclass(result):
        return [(field.name, getattr(result, field.name)) for field in fields(result)]
    if isinstance(result, tuple | list):
        return list(zip(getattr(result, "_fields", range(len(result))), result, strict=True))
    return list(getattr(result, "__dict__", {}).items())


def _name(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def _signature(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        raise CannotAudit(
            f"The arguments of `{_name(function)}` cannot be read. Wrap it: {_ADAPTER}."
        ) from None


def _entry(function: Any) -> Any:
    """What runs when `function`, or an instance of it, is called."""
    if isinstance(function, torch.nn.Module):
        return function.forward
    if inspect.isclass(function):
        method = function.forward if issubclass(function, torch.nn.Module) else function.__call__
        return functools.partial(method, None)
    return function


def _parameters(function: Any) -> dict[str, Parameter]:
    """The named ones that are still open. A bare `*args` stands for the simplest loss's."""
    every = _signature(_entry(function)).parameters
    starred = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    bound = function.keywords if isinstance(function, functools.partial) else {}
    named = {n: p for n, p in every.items() if p.kind not in starred and n not in bound}
    if next((p.kind for p in every.values()), None) is Parameter.VAR_POSITIONAL:
        return {name: Parameter(name, Parameter.POSITIONAL_ONLY) for name in _SIMPLEST} | named
    return named


def _takes_any_keyword(function: Any) -> bool:
    if isinstance(function, functools.partial) and function.keywords:
        return True
    every = _signature(_entry(function)).parameters.values()
    return any(parameter.kind is Parameter.VAR_KEYWORD for parameter in every)


def _is_required(parameter: Parameter) -> bool:
    starred = parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return parameter.default is Parameter.empty and not starred
