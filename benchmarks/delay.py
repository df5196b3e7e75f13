"""Passes on what comes to one local port to another, each request some milliseconds late."""

import asyncio
import contextlib
import sys


async def pipe(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    loop = asyncio.get_running_loop()
    with contextlib.suppress(ConnectionError):
        while data := await reader.read(2**20):
            loop.call_later(delay, writer.write, data) if delay else writer.write(data)
    loop.call_later(delay, writer.close)


async def main(port: int, target: int, milliseconds: int) -> None:
    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        replies, requests = await asyncio.open_connection("127.0.0.1", target, limit=2**20)
        await asyncio.gather(pipe(reader, requests, milliseconds / 1000), pipe(replies, writer, 0))

    server = await asyncio.start_server(connect, "127.0.0.1", port, backlog=512, limit=2**20)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
