"""A pretend CUDA card or Apple GPU, whose tensors are really on the CPU.

A tensor is "on the device" if its storage carries a mark. It then reports that device, draws from
the device's own generator, and is refused wherever a real one would be. This finds tensors that
were left on the wrong device. It shows nothing of speed, memory, rounding or missing kernels.
"""

from contextlib import nullcontext
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CpuGenerator = torch.Generator
RANDOM = {"rand", "randn", "randint", "randperm", "multinomial", "bernoulli"}
RANDOM |= {"normal_", "uniform_", "exponential_"}
# These take tensors of both devices, and their result lives where the first one does.
MAY_MIX = {"copy_", "__set__", "backward", "grad", "view_as", "expand_as", "reshape_as"}
MAY_MIX |= {"_has_compatible_shallow_copy_type", "is_same_size"}


class DeviceGenerator(CpuGenerator):
    pass


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def on_device(tensor):
    return hasattr(tensor.untyped_storage(), "on_pretend_device")


class PretendDevice(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.device = torch.device(kind, 0)
        self.generator = DeviceGenerator().manual_seed(1)
        self.operations = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return self.attribute(func, args[0])
        if name in ("to", "cpu", "type_as", self.device.type) and isinstance(args[0], Tensor):
            return self.transfer(name, *args, **kwargs)
        if func is torch.device or name == "_parse_to":
            return func(*args, **kwargs)
        if name == "pin_memory":
            return args[0]

        there = self.destination(name, args, kwargs)
        if there and kwargs.get("device") is not None:
            kwargs["device"] = "cpu"
        if (generator := kwargs.get("generator")) is not None:
            if isinstance(generator, DeviceGenerator) != there:
                raise RuntimeError(f"{name}: the generator belongs to the other device")
        elif there and name in RANDOM:
            kwargs["generator"] = self.generator
        result = func(*args, **kwargs)
        if name in ("as_tensor", "asarray") and on_device(result) != there:
            result = result.clone()
        self.operations += there
        return self.marked(result) if there else result

    def marked(self, result):
        for tensor in tensors_in(result):
            if self.device.type == "mps" and tensor.dtype == torch.float64:
                raise TypeError("MPS has no float64")
            if not tensor.is_meta:
                tensor.untyped_storage().on_pretend_device = True
        return result

    def is_ours(self, device):
        return isinstance(device, int) or torch.device(device).type == self.device.type

    def attribute(self, getter, tensor):
        name = getattr(getter.__self__, "__name__", "")
        answers = {"device": self.device, "is_cpu": False, f"is_{self.device.type}": True}
        if name in answers and on_device(tensor):
            return answers[name]
        value = getter(tensor)
        return self.marked(value) if name == "grad" and on_device(tensor) else value

    def transfer(self, method, tensor, *args, copy=False, **kwargs):
        dtype, there = None, method != "cpu"
        if args and isinstance(args[0], Tensor):
            dtype, there = args[0].dtype, on_device(args[0])
        elif method == "to":
            device, dtype = torch._C._nn._parse_to(*args, **kwargs)[:2]
            if device == torch.device("meta"):
                return tensor.to(*args, **kwargs)
            there = on_device(tensor) if device is None else self.is_ours(device)
        result = tensor.to(dtype or tensor.dtype, copy=copy or there != on_device(tensor))
        return self.marked(result) if there else result

    def destination(self, name, args, kwargs):
        """Whether the result of a call is on the device. Raises where the device would."""
        given = tensors_in((args, kwargs))
        if kwargs.get("device") is not None:
            return self.is_ours(kwargs["device"])
        if not any(map(on_device, given)):
            return False
        if name in ("tensor", "as_tensor") and not isinstance(args[0], Tensor):
            return False
        if name in MAY_MIX or name.startswith("new_") or name.endswith("_like"):
            return on_device(given[0])
        if name in ("numpy", "__array__"):
            raise TypeError(f"A tensor on {self.device} has to be moved to the CPU for NumPy")
        if name in ("__getitem__", "__setitem__"):
            indices = [index for index in tensors_in(args[1]) if index.dim()]
            values = [value for value in tensors_in(args[2:]) if value.dim() and indices]
            there = on_device(args[0])
            # Indices may be on the CPU. Assigning to a plain slice copies between devices.
            mixed = any(on_device(value) != there for value in values)
            mixed |= not there and any(map(on_device, indices))
        else:
            # A single number on the CPU may join in arithmetic, but cannot be written to.
            there, writes = True, name.endswith("_") and not name.endswith("__")
            strict = given if name in ("stack", "cat") else given[:writes]
            mixed = not all(map(on_device, [*strict, *(t for t in given if t.dim())]))
        if mixed:
            raise RuntimeError(f"{name} got tensors on both {self.device} and the CPU")
        return there


def install(kind):
    """From now on this process has one such device, a T4 if it is CUDA. Returns the mode."""
    import torch._dynamo  # It takes stock of torch's functions when it is imported.

    mode = PretendDevice(kind)

    def returning(value=None):
        return lambda *args, **kwargs: value

    def manual_seed(seed):
        mode.generator.manual_seed(seed)

    backend = {
        "is_available": returning(True),
        "device_count": returning(1),
        "manual_seed": manual_seed,
        "get_rng_state": lambda device=None: mode.generator.get_state(),
        "set_rng_state": lambda state, device=None: mode.generator.set_state(state),
        "synchronize": returning(),
        "empty_cache": returning(),
    }
    if kind == "cuda":
        card = SimpleNamespace(name="Pretend T4", total_memory=15.8e9, major=7, minor=5)
        backend |= {
            "manual_seed_all": manual_seed,
            "device": returning(nullcontext()),
            "current_device": returning(0),
            "set_device": returning(),
            "_lazy_init": returning(),
            "get_device_name": returning(card.name),
            "get_device_properties": returning(card),
            "get_device_capability": returning((card.major, card.minor)),
            "max_memory_allocated": returning(0),
            "is_bf16_supported": returning(True),
            "is_current_stream_capturing": returning(False),
        }
    else:
        torch.backends.mps.is_available = torch.backends.mps.is_built = returning(True)
    vars(getattr(torch, kind)).update(backend)

    # transformers' sampler waits on these.
    torch.Event = returning(SimpleNamespace(record=returning(), synchronize=returning()))

    # accelerate, and so TRL, asks here.
    shared = ("is_available", "device_count", "synchronize", "empty_cache")
    vars(torch.accelerator).update({name: backend[name] for name in shared})
    torch.accelerator.current_accelerator = returning(torch.device(kind))
    torch.accelerator.current_device_index = returning(0)
    torch.accelerator.set_device_index = returning()
    for name in vars(torch.optim.Optimizer):
        if "graph_capture" in name:
            setattr(torch.optim.Optimizer, name, returning())

    class Generators(type):
        def __call__(cls, device="cpu"):
            return DeviceGenerator() if mode.is_ours(device) else CpuGenerator()

        def __instancecheck__(cls, value):
            return isinstance(value, CpuGenerator)

    torch.Generator = Generators("Generator", (), {})
    return mode.__enter__()
