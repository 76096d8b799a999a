"""A stand-in for backends that speak gRPC, on gRPC's own server library."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc

from support.backend import Recorder, Request

SERVICES = (
    "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export",
    "/parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw",
)


@dataclass
class Error:
    code: str
    text: str = "the reason"
    details: bytes = b""


class GrpcBackend(Recorder, grpc.GenericRpcHandler):
    """Its answer is a message, an Error, or a function from a request to one."""

    def __init__(self, directory, credentials=None, max_size=4 << 20):
        self.directory, self.answer, self.requests = directory, b"", []
        options = [("grpc.max_receive_message_length", max_size), ("grpc.so_reuseport", 0)]
        self.server = grpc.server(ThreadPoolExecutor(8), [self], options=options)
        if credentials:
            self.server_port = self.server.add_secure_port("127.0.0.1:0", credentials)
        else:
            self.server_port = self.server.add_insecure_port("127.0.0.1:0")
        self.url = f"http{'s' if credentials else ''}://127.0.0.1:{self.server_port}"
        self.server.start()

    def service(self, call):
        if call.method not in SERVICES:
            return None
        return grpc.unary_unary_rpc_method_handler(
            lambda body, context: self.handle(call.method, body, context)
        )

    def handle(self, method, body, context):
        names = context.auth_context().get("x509_common_name", [b""])
        headers = dict(context.invocation_metadata())
        request = Request(method, headers, body, time.time(), names[0].decode())
        answer = self.answer(request) if callable(self.answer) else self.answer
        request.status = answer.code if isinstance(answer, Error) else 200
        self.requests.append(request)
        if isinstance(answer, Error):
            if answer.details:
                context.set_trailing_metadata([("grpc-status-details-bin", answer.details)])
            context.abort(grpc.StatusCode[answer.code], answer.text)
        return answer

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.stop(0).wait()
