"""Runs a model through the shared library with nothing but Python's own ctypes.

through_ctypes.py LIBRARY HEADER MODEL
"""

import ctypes
import re
import sys
from ctypes import POINTER, byref, c_char_p, c_float, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

library = ctypes.CDLL(sys.argv[1])
library.ingot_last_error.restype = c_char_p


class Info(ctypes.Structure):
    _fields_ = (
        ("data", POINTER(c_float)),
        ("device", c_char_p),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("rank", c_size_t),
        ("dtype", c_int32),
    )


def call(name, *arguments):
    assert getattr(library, f"ingot_{name}")(*arguments) == 0, library.ingot_last_error()


def made_by(name, *arguments):
    call(name, *arguments, byref(handle := c_void_p()))
    return handle


options = made_by("options_create")
call("options_set_device", options, b"cpu")
program = made_by("program_load", sys.argv[3].encode(), options)
method = made_by("method_create", program, None, None)
values, shape = (c_float * 4)(1, 2, 3, 4), (c_int64 * 1)(4)
x, y = made_by("tensor_wrap", byref(Info(values, b"cpu", shape, None, 1, 6)), None, None), c_void_p()
call("method_run", method, byref(x), c_size_t(1), byref(y), c_size_t(1), None)
call("tensor_describe", y, byref(result := Info()))
print("result", result.data[:4])
for kind, handle in (
    ("tensor", x),
    ("tensor", y),
    ("program", program),
    ("method", method),
    ("options", options),
):
    call(f"{kind}_release", handle)

declared = re.findall(r"INGOT_API ingot_status\s+(\w+)\(([^;]*)\);", Path(sys.argv[2]).read_text())
for name, parameters in declared:
    status = getattr(library, name)(*[None] * (parameters.count(",") + 1))
    if name.endswith(("_release", "_notice_handler")):
        assert status == 0, name
    else:
        assert status == 1 and re.fullmatch(rf"{name}: .* is null", library.ingot_last_error().decode()), name
print(len(declared), "functions take null pointers")
