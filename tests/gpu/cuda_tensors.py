"""Stands in for PyTorch's CUDA tensors, as far as DLPack's C interface shows them."""

import ctypes
import os
import sys
import types
from ctypes import POINTER, byref, c_int, c_int32, c_int64, c_uint8, c_uint64, c_void_p

import numpy as np

driver = ctypes.CDLL(os.environ["TAPER_CUDA_LIBRARY"])
CUDA, FLOAT = 2, 2


class View(ctypes.Structure):
    _fields_ = (
        *(("data", c_uint64), ("device_type", c_int32), ("device_id", c_int32), ("rank", c_int32)),
        *(("code", c_uint8), ("bits", c_uint8), ("lanes", ctypes.c_uint16)),
        *(("sizes", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("offset", c_uint64)),
    )


class Managed(ctypes.Structure):
    _fields_ = (("head", c_uint64 * 4), ("view", View))


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


class Tensor:
    """Of float32 on device 0, whose work goes to `stream`."""

    stream = c_void_p()
    __torch_dispatch__ = None

    def __init__(self, view):
        self.view = view

    @classmethod
    def upload(cls, array, step=1):
        """Every `step`th element of a vector. The copy is only queued."""
        address, size = c_uint64(), ctypes.c_size_t(array.nbytes)
        call("cuMemAlloc_v2", byref(address), size)
        call("cuMemcpyHtoDAsync_v2", address, array.ctypes, size, cls.stream)
        sizes, strides = (c_int64 * 1)(len(array) // step), (c_int64 * 1)(step)
        return cls(View(address.value, CUDA, 0, 1, FLOAT, 32, 1, sizes, strides, 0))

    def download(self):
        """The memory that it spans."""
        array = np.empty(self.view.sizes[0] * self.view.strides[0], "float32")
        size = ctypes.c_size_t(array.nbytes)
        call("cuMemcpyDtoHAsync_v2", array.ctypes, c_uint64(self.view.data), size, self.stream)
        call("cuStreamSynchronize", self.stream)
        return array

    def is_neg(self):
        return False


@ctypes.PYFUNCTYPE(c_int, POINTER(Managed), POINTER(c_void_p))
def _import(managed, result):
    tensor = Tensor(managed[0].view)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(tensor))
    result[0] = id(tensor)
    return 0


@ctypes.PYFUNCTYPE(c_int, ctypes.py_object, POINTER(View))
def _view(tensor, view):
    view[0] = tensor.view
    return 0


@ctypes.PYFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))
def _get_stream(device_type, device_id, stream):
    stream[0] = Tensor.stream
    return int((device_type, device_id) != (CUDA, 0))


_API = (c_void_p * 7)(
    1, 0, 0, 0, *(ctypes.cast(f, c_void_p) for f in (_import, _view, _get_stream))
)


def install():
    """Becomes the module `torch`, on a stream of its own."""
    context = c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxPushCurrent_v2", context)
    call("cuStreamCreate", byref(Tensor.stream), 1)
    make_capsule = ctypes.pythonapi.PyCapsule_New
    make_capsule.restype = ctypes.py_object
    Tensor.__dlpack_c_exchange_api__ = make_capsule(_API, None, None)
    namespace = types.SimpleNamespace
    autograd = namespace(graph=namespace(increment_version=lambda _: None))
    nn = namespace(Parameter=Tensor)
    sys.modules["torch"] = namespace(Tensor=Tensor, nn=nn, autograd=autograd)
