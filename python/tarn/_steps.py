"""Steps of one's own: those written in Python, and those of plug-ins."""

import inspect
import itertools
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from ctypes import CFUNCTYPE, byref, c_void_p, cast
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from . import _structs
from ._errors import BadInputError
from ._hooks import Address, callback, this_thread
from ._library import StrPath, c_text, check, library
from ._step_call import Call, CallFailedError, PortType
from ._step_settings import Setting, named_parameters

Shapes = Mapping[str, Sequence[int]]
Code = TypeVar("Code", bound=Callable[..., Any])


class _State(NamedTuple):
    """Of one step of a loaded config."""

    op: str
    function: Callable[..., Any]  # The step's function, or an instance of its class.


_states: dict[int, _State] = {}
_state_keys = itertools.count(1)
# It is called with a key and a context of None, from finalizers, so it must run no bytecode.
_destroy = CFUNCTYPE(None, c_void_p, c_void_p)(_states.pop)
_defined: set[str] = set()


def _port_type(name: str, given: DTypeLike) -> PortType:
    if isinstance(given, str) and given in _structs.PORT_KINDS:
        return given
    for dtype in _structs.DTYPES:
        if isinstance(given, np.dtype) and given == dtype or given is dtype.type:
            return dtype
        if isinstance(given, str) and given == dtype.name:
            return dtype
    choices = ", ".join([*_structs.PORT_KINDS, *map(str, _structs.DTYPES)])
    raise TypeError(f"{name!r} cannot be {given!r}; the choices are {choices}")


def _c_ports(ports: Mapping[str, PortType]) -> Any:
    structs = [
        _structs.Port(name=c_text(name), kind=_structs.PORT_KINDS[kind])
        if isinstance(kind, str)
        else _structs.Port(
            name=c_text(name), kind=_structs.PORT_TENSOR, dtype=_structs.DTYPES.index(kind)
        )
        for name, kind in ports.items()
    ]
    return (_structs.Port * len(structs))(*structs)


def _guarded(work: Callable[[Call], None], address: Address) -> int:
    """Turns an exception into the failure of the request or the load."""
    call = Call(address.value)
    try:
        this_thread.call = address
        work(call)
    except CallFailedError:
        pass
    except (Exception, GeneratorExit) as error:
        this_thread.cause = error
        text = "".join(traceback.format_exception_only(error)).strip().replace("\0", "\\0")
        library.pipeline_call_fail(
            call, BadInputError.status, text.encode(errors="backslashreplace")
        )
    finally:
        this_thread.call = None
    return 0


def _many(answer: Any, what: str) -> Iterable[Any]:
    if not isinstance(answer, Iterable) or isinstance(answer, Mapping | str):
        raise TypeError(f"the step must give a list of {what}, not {type(answer).__name__}")
    return answer


class _Step:
    def __init__(
        self,
        name: str,
        code: Callable[..., Any],
        inputs: Mapping[str, DTypeLike],
        outputs: Mapping[str, DTypeLike],
        shapes: Shapes | Callable[..., Shapes] | None,
        makes_set: bool,
        max_batch: int | None,
    ) -> None:
        self.name, self.code, self.shapes, self.max_batch = name, code, shapes, max_batch
        self.inputs = {port: _port_type(port, kind) for port, kind in inputs.items()}
        self.outputs = {port: _port_type(port, kind) for port, kind in outputs.items()}
        if max_batch is not None and max_batch < 1:
            raise ValueError("max_batch must be at least 1")
        self.is_class = inspect.isclass(code)
        if self.is_class and not any("__call__" in vars(base) for base in inspect.getmro(code)):  # type: ignore[arg-type]
            raise TypeError(f"the class of step {name!r} needs a __call__ method")
        function = code.__call__ if self.is_class else code  # type: ignore[operator]
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"step {name!r} runs on its request's thread, so it cannot be async")
        self.makes_set = makes_set or (inspect.isgeneratorfunction(function) and not max_batch)
        for_run = named_parameters(partial(function, None) if self.is_class else function)
        for_create = named_parameters(code) if self.is_class else {}
        for port in self.inputs:
            if for_run.pop(port, None) is None:
                raise TypeError(f"step {name!r} has no parameter for its input {port!r}")
        self.settings = {key: Setting(p) for key, p in (for_run | for_create).items()}
        self.run_settings, self.create_settings = list(for_run), list(for_create)

    def register(self) -> None:
        settings = [setting.struct() for setting in self.settings.values()]
        struct = _structs.Step(
            name=c_text(self.name),
            inputs=_c_ports(self.inputs),
            input_count=len(self.inputs),
            outputs=_c_ports(self.outputs),
            output_count=len(self.outputs),
            settings=(_structs.Setting * len(settings))(*settings),
            setting_count=len(settings),
            makes_set=self.makes_set,
            run=callback(partial(_guarded, self.run)),
            create=callback(partial(_guarded, self.create)),
            destroy=cast(_destroy, c_void_p),
            declare_shapes=callback(partial(_guarded, self.declare_shapes)),
            max_batch=self.max_batch or 0,
            replaces=self.name in _defined,
        )
        check(library.pipeline_register_step, byref(struct))
        _defined.add(self.name)

    def read_settings(self, call: Call, names: Iterable[str]) -> dict[str, Any]:
        return {name: self.settings[name].read(call) for name in names}

    def create(self, call: Call) -> None:
        settings = self.read_settings(call, self.create_settings)
        function = self.code(**settings) if self.is_class else self.code
        key = next(_state_keys)
        library.pipeline_call_set_state(call, c_void_p(key))
        _states[key] = _State(self.name, function)

    def declare_shapes(self, call: Call) -> None:
        shapes = self.shapes
        if shapes is None and self.is_class:
            shapes = getattr(_states[library.pipeline_call_state(call)].function, "shapes", None)
        if callable(shapes):
            wanted = named_parameters(shapes).keys()
            if unknown := wanted - self.inputs.keys() - self.settings.keys():
                raise TypeError(f"shapes takes {min(unknown)!r}, which is no input or setting")
            examples = {name: call.example_shape(name) for name in wanted & self.inputs.keys()}
            if None in examples.values():
                return
            shapes = shapes(**examples, **self.read_settings(call, wanted - examples.keys()))
        if not isinstance(shapes, Mapping | None):
            raise TypeError("shapes must give a dict from the names of outputs to their shapes")
        for name, shape in (shapes or {}).items():
            call.declare_shape(name, shape)

    def run(self, call: Call) -> None:
        function = _states[library.pipeline_call_state(call)].function
        settings = self.read_settings(call, self.run_settings)
        if not self.max_batch:
            values = {name: call.read(name, kind) for name, kind in self.inputs.items()}
            self.write(call, function(**values, **settings))
            return
        calls = call.batch()
        lists = {name: [c.read(name, kind) for c in calls] for name, kind in self.inputs.items()}
        answers = list(_many(function(**lists, **settings), "answers, one for each item"))
        if len(answers) != len(calls):
            raise ValueError(f"the step gave {len(answers)} answers for {len(calls)} items")
        for each, answer in zip(calls, answers, strict=True):
            self.write(each, answer)

    def write(self, call: Call, answer: Any) -> None:
        if not self.makes_set:
            call.write_all(self.outputs, answer)
        elif answer is not None:
            for item in _many(answer, "the items that it finds"):
                call.add_item()
                call.write_all(self.outputs, item)


def step(
    name: str,
    *,
    inputs: Mapping[str, DTypeLike],
    outputs: Mapping[str, DTypeLike],
    shapes: Shapes | Callable[..., Shapes] | None = None,
    makes_set: bool = False,
    max_batch: int | None = None,
) -> Callable[[Code], Code]:
    """Makes a function or a class the op `name`, for the configs that are loaded from now on.

    Each of `inputs` and `outputs` is "number", "text", "quad", "points", a tensor's type such as
    "float32", or for an input "image". The function takes the inputs by name, and its other
    parameters are the step's settings. It returns its one output, or a dict or a tuple of several.
    With `makes_set`, which a generator implies, it gives that for each item that it finds.

    A class is a step with state. Each step of a loaded config has an instance, made from the
    settings that `__init__` takes, and called as the function would be, by several threads at once.

    `shapes` gives the tensor outputs' shapes, for checks at load. It is a dict, or a function that
    returns one from any of the settings and the inputs' shapes. A class may have it as a method.

    With `max_batch`, each input is a list with an entry for each of up to that many items, and the
    function returns a list of as many answers.

    Defining a name again replaces the step, but open pipelines keep the old until their reload.
    """

    def define(code: Code) -> Code:
        _Step(name, code, inputs, outputs, shapes, makes_set, max_batch).register()
        if any(state.op == name for state in _states.copy().values()):
            message = f"open pipelines keep the earlier {name!r} until their reload() is called"
            warnings.warn(message, stacklevel=2)
        return code

    return define


def load_plugin(path: StrPath) -> None:
    """Makes the steps of a plug-in known to the configs that are loaded from now on. This runs the
    file's code. Loading the same file again does nothing."""
    check(library.pipeline_load_plugin, c_text(path))
