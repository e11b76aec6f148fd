"""A TCP relay on loopback that stands in for the network in front of a server."""

import asyncio
import contextlib
import enum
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

    def __init__(self, port: int, target_port: int, round_trip_s: float = 0) -> None:
        """The delay is added to all data, but not to TCP's handshake."""
        self.url = f"http://127.0.0.1:{port}"
        self._target_port = target_port
        self._delay_s = round_trip_s / 2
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
        on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(256)

        async def take() -> None:
            carried = 0
            while data := await reader.read(1 << 18):
                carried += len(data)
                if self._fault is Fault.RESET and are_requests and carried > self.RESET_AFTER:
                    raise ConnectionResetError
                if self._fault is not Fault.HANG:
                    await on_the_way.put((self._loop.time() + self._delay_s, data))
            await on_the_way.put((0, b""))

        async def give() -> None:
            while (item := await on_the_way.get())[1]:
                if self._delay_s:
                    await asyncio.sleep(item[0] - self._loop.time())
                writer.write(item[1])
                await writer.drain()
            writer.close()

        tasks = [asyncio.ensure_future(take()), asyncio.ensure_future(give())]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
