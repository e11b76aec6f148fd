"""A TCP relay on loopback that stands in for the network in front of a server."""

import asyncio
import contextlib
import enum
import math
import socket
import struct
import threading

BUSY = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Fault(enum.Enum):
    NONE = enum.auto()
    # Every connection is reset.
    CUT = enum.auto()
    # Bytes are taken and never passed on.
    HANG = enum.auto()
    # Every request is answered with 503, as by a load balancer with no server behind it.
    BUSY = enum.auto()
    # A connection is reset once it has carried `Relay.RESET_AFTER` bytes of requests.
    RESET = enum.auto()


class Relay:
    RESET_AFTER = 100_000

    def __init__(
        self, port: int, target_port: int, round_trip_s: float = 0, bits_per_s: float = math.inf
    ) -> None:
        """The delay is added to all data, but not to TCP's handshake. All connections share the
        bandwidth, which each direction has for itself."""
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self._target_port = target_port
        self._delay_s = round_trip_s / 2
        self._bits_per_s = bits_per_s
        # By whether they are requests: when the bytes so far will have left.
        self._busy_until = {True: 0.0, False: 0.0}
        self.request_bytes = 0
        self._fault = Fault.NONE
        self._writers: set[asyncio.StreamWriter] = set()
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            asyncio.start_server(self._serve, "127.0.0.1", port, limit=1 << 20)
        )
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def set(self, fault: Fault) -> None:
        """Open connections are reset, except that a hang keeps them."""

        async def change() -> None:
            self._fault = fault
            if fault is not Fault.HANG:
                for writer in list(self._writers):
                    self._reset(writer)

        asyncio.run_coroutine_threadsafe(change(), self._loop).result()

    def close(self) -> None:
        async def finish() -> None:
            self._server.close()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        self.set(Fault.CUT)
        asyncio.run_coroutine_threadsafe(finish(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @staticmethod
    def _reset(writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError):
            linger = struct.pack("ii", 1, 0)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        writer.transport.abort()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writers = [writer]
        self._writers.add(writer)
        try:
            if self._fault is Fault.BUSY:
                await reader.read(1 << 16)
                writer.write(BUSY)
                await reader.read()
            elif self._fault is not Fault.CUT:
                replies, requests = await asyncio.open_connection(
                    "127.0.0.1", self._target_port, limit=1 << 20
                )
                writers.append(requests)
                await asyncio.gather(
                    self._pump(reader, requests, True), self._pump(replies, writer, False)
                )
        except (OSError, asyncio.CancelledError):
            pass
        finally:
            self._writers.discard(writer)
            for one in writers:
                self._reset(one)

    async def _pump(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, are_requests: bool
    ) -> None:
        on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(1024)

        async def take() -> None:
            carried = 0
            while data := await reader.read(1 << 16):
                carried += len(data)
                if self._fault is Fault.RESET and are_requests and carried > self.RESET_AFTER:
                    raise ConnectionResetError
                if self._fault is Fault.HANG:
                    continue
                self.request_bytes += len(data) * are_requests
                start = max(self._loop.time(), self._busy_until[are_requests])
                sent = self._busy_until[are_requests] = start + 8 * len(data) / self._bits_per_s
                await on_the_way.put((sent + self._delay_s, data))
                # Otherwise one large transfer would put seconds of data ahead of all others.
                if (wait_s := start - self._loop.time()) > 0:
                    await asyncio.sleep(wait_s)
            await on_the_way.put((0, b""))

        async def give() -> None:
            while (item := await on_the_way.get())[1]:
                if (wait_s := item[0] - self._loop.time()) > 0:
                    await asyncio.sleep(wait_s)
                writer.write(item[1])
                await writer.drain()
            writer.close()

        tasks = [asyncio.ensure_future(take()), asyncio.ensure_future(give())]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
