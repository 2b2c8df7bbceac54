"""usage: python_client.py URL

Calls each tool that standard input names, through the official Python client. It prints how each call ended, and any
URL that its user must open.
"""

import asyncio
import json
import sys

import httpx2
from mcp import Client
from mcp.client.oauth import AuthorizationFailedError, BrowserAuth
from mcp.client.streamable_http import streamable_http_client


async def open_url(url: str) -> None:
    print(json.dumps({"open": url}), flush=True)


async def main(url: str) -> None:
    auth = BrowserAuth("Python", open_url=open_url)
    async with (
        httpx2.AsyncClient(auth=auth, timeout=None, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        while line := await asyncio.to_thread(sys.stdin.readline):
            call = json.loads(line)
            if call["name"] is None:
                await client.list_resource_templates()
                print("{}", flush=True)
            else:
                result = await client.call_tool(call["name"], call["input"])
                print(json.dumps({"failed": result.is_error}), flush=True)


if __name__ == "__main__":
    try:
        asyncio.run(main(sys.argv[1]))
    except AuthorizationFailedError as error:
        sys.exit(repr(error))
