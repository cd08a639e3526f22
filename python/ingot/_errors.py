"""What Ingot raises. The native module translates its errors to these classes by name."""


class Error(RuntimeError):
    """The base of Ingot's errors. The message names the cause and, where there is one, the remedy."""


class BadInputError(Error, ValueError):
    """A file, an argument or a tensor is wrong."""


class UnsupportedError(Error, NotImplementedError):
    """Valid, but beyond Ingot or this device."""


class NotShareableError(UnsupportedError, BufferError):
    """A tensor cannot be handed over through DLPack as asked, for which that protocol wants a BufferError."""


class DeviceError(Error):
    """The device is absent, out of memory or has failed."""


class CancelledError(Error):
    """A call was stopped before its end."""
