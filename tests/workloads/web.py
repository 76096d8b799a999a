"""A WSGI application whose time is shared unequally among three functions."""

import json


def checksum(text):
    total = 0
    for character in text * 12:
        total = (total * 31 + ord(character)) % 65521
    return total


def prices(count):
    found = []
    for i in range(count * 30):
        found.append(i * i % 97)
    return found[:count]


def render(items):
    rows = ""
    for item in items * 6:
        rows += f"<li>{item}</li>"
    return rows


def application(environ, start_response):
    items = prices(300)
    body = json.dumps({"page": render(items), "sum": checksum(json.dumps(items))})
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body.encode()]
