"""Following a stream that PyAV opens, across dropped connections. Its address is never shown whole."""

import re
import threading
import zlib
from collections.abc import Generator, Iterator
from typing import Any

import av

from fastintrinsic.io import video
from fastintrinsic.io.arrivals import Arrival, receive
from fastintrinsic.runtime.errors import InputError

_TIMEOUT_SECONDS = 10
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
_REMEMBERED_FRAMES = 2**18
_OPTIONS = {"rtsp_flags": "prefer_tcp"}  # Over UDP, packets are lost whenever outputs are being written.
_ADDRESS = re.compile(
    r"(?P<scheme>\w+://)(?:[^/?#]*@)?(?P<host>(?:[\w.-]+|\[[\w:.]+\])(?::\d+)?)(?P<rest>[/?#][^@]*)?"
)
_SECRET_FIELD = re.compile(
    r"[^?&;/=]*(?:user|pass|pwd|token|key|sig|auth|expire)[^?&;/=]*=[^&;]*", re.IGNORECASE
)


def describe(address: str) -> tuple[str, str]:
    """What may be shown of an address, and what tells its camera from others in a checkpoint.

    Only the scheme, host and port are shown, since cameras take passwords in the path and the query too. If
    it is unclear where a password ends, not even the host is.
    """
    if "://" not in address:
        return address, address  # A file.
    if not (parts := _ADDRESS.fullmatch(address)):
        return "the stream", "the stream"
    label = parts["scheme"] + parts["host"]
    # Enough bits to notice another channel, and too few to test guesses at a secret that was missed.
    channel = zlib.crc32(_SECRET_FIELD.sub("", parts["rest"] or "").encode(errors="replace")) % 2**12
    return label, f"{label} (stream {channel})"


class LiveStream:
    """Gives each frame once: those that a server sends again after a break are known by their digests."""

    def __init__(self, address: str) -> None:
        self.label, self.identity = describe(address)
        self.place: dict[str, Any] = {"frames": 0, "digests": []}
        """What a checkpoint stores: how many frames have been given, and the digests of the latest."""
        self._address = address

    def _connection(self) -> Generator[Arrival | None, None, str]:
        """Yield one connection's frames, and return why it ended, unless the stream just did."""
        digests = self.place["digests"]
        earlier = set(digests)
        try:
            with av.open(
                self._address, options=_OPTIONS, timeout=_TIMEOUT_SECONDS, metadata_errors="replace"
            ) as container:
                # One thread: more would hold frames back, and miss the flag on a frame that was cut short.
                for load in video.decode(container, 1):
                    arrival = receive(f"{self.label}[{self.place['frames']}]", load)
                    if arrival.picture and arrival.digest in earlier:
                        yield None
                        continue
                    if arrival.picture:
                        self.place["frames"] += 1
                        digests.append(arrival.digest)
                        if len(digests) > 2 * _REMEMBERED_FRAMES:
                            del digests[:_REMEMBERED_FRAMES]
                    yield arrival
        except av.ExitError:
            return f"no data for {_TIMEOUT_SECONDS} seconds"
        except av.FFmpegError as error:
            return str(error.strerror)  # The error's own text has the address in it.
        except InputError as error:
            return str(error)
        return ""

    def follow(self, stop: threading.Event, *, once: bool) -> Iterator[Arrival | None]:
        """Yield frames and problems as they come, and ``None`` whenever there is nothing to give."""
        pause = _FIRST_PAUSE
        while not stop.is_set():
            before = self.place["frames"]
            problem = yield from self._connection()
            if problem and not self.place["frames"]:
                raise InputError(f"cannot read {self.label} ({problem}): check its address and password")
            last = once or stop.is_set()
            if problem:
                yield Arrival(
                    self.label, problem=problem + ("" if last else "; connecting again"), is_frame=False
                )
            if last:
                return
            yield None
            pause = _FIRST_PAUSE if self.place["frames"] > before else min(2 * pause, _LONGEST_PAUSE)
            stop.wait(pause)
