"""Gets an access token as a browser and a client would."""

import base64
import hashlib
import html
import json
import re
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import parse_qs, urlencode, urlsplit

from harness import BenchError
from harness.client import HOST, Headers

VERIFIER = "v" * 43
CLIENT = {"client_id": "bench", "redirect_uri": "https://bench.test/callback", "resource": "https://bench.test/mcp"}


def bearer(port: int) -> Headers:
    challenge = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).rstrip(b"=").decode()
    query = CLIENT | {"response_type": "code", "code_challenge": challenge, "code_challenge_method": "S256"}
    headers, page = _send(port, f"/mcp/oauth/authorize?{urlencode(query)}")
    if not (form := re.search(r'action="([^"]*)".*name="request" value="([^"]*)"', page, re.DOTALL)):
        raise BenchError(f"no consent page: {page[:300]!r}")
    decision = {"request": html.unescape(form[2]), "decision": "allow"}
    headers, _ = _send(port, html.unescape(form[1]), decision, headers["set-cookie"].partition(";")[0])
    code = parse_qs(urlsplit(headers["location"]).query)["code"][0]
    grant = CLIENT | {"grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER}
    _, tokens = _send(port, "/mcp/oauth/token", grant)
    return {"Authorization": f"Bearer {json.loads(tokens)['access_token']}"}


def _send(port: int, path: str, form: dict[str, str] | None = None, cookie: str = "") -> tuple[Headers, str]:
    headers = {"Host": "bench.test", "Cookie": cookie, "Content-Type": "application/x-www-form-urlencoded"}
    with closing(HTTPConnection(HOST, port, timeout=30)) as connection:
        connection.request("POST" if form else "GET", path, urlencode(form) if form else None, headers)
        response = connection.getresponse()
        return {name.lower(): value for name, value in response.getheaders()}, response.read().decode()
