"""Requests as a web page makes them: with no key, and with forms."""

import http.client
from urllib.parse import urlsplit

from s3_wire import Reply


def fetch(method, url, headers=None, body=b""):
    target = urlsplit(url)
    kind = http.client.HTTPSConnection if target.scheme == "https" else http.client.HTTPConnection
    connection = kind(target.netloc, timeout=100)
    try:
        connection.request(method, url.partition(target.netloc)[2], body, headers or {})
        return Reply.read_from(connection)
    finally:
        connection.close()


def form_body(fields, data, file_name):
    """Gives the headers and the body."""
    parts = [(f'name="{name}"', value.encode()) for name, value in fields.items()]
    parts.append((f'name="file"; filename="{file_name}"', data))
    body = b"".join(
        f"--boundary\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode() + value + b"\r\n"
        for head, value in parts
    )
    return {"Content-Type": "multipart/form-data; boundary=boundary"}, body + b"--boundary--\r\n"


def post_form(form, data, file_name="name", **changed):
    """`form` is what boto3's generate_presigned_post gives."""
    return fetch("POST", form["url"], *form_body(form["fields"] | changed, data, file_name))
