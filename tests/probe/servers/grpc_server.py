"""A grpc.health.v1 server on Debian's python3-grpcio, python3-grpc-tools and grpc-proto.

Run it where make-certificates ran. It prints its plain port and its TLS port.
"""

import importlib
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from grpc_tools import protoc

PROTOS = "/usr/share/grpc-proto/grpc/health/v1"

protoc.main(["protoc", f"-I{PROTOS}", "--python_out=.", f"{PROTOS}/health.proto"])
sys.path.insert(0, ".")
health = importlib.import_module("health_pb2")
Response = health.HealthCheckResponse

LONG_NAME = "long." * 60
STATUSES = {
    "": Response.SERVING,
    "shop.Cart": Response.SERVING,
    LONG_NAME: Response.SERVING,
    "guarded": Response.SERVING,
    "resting": Response.NOT_SERVING,
    "unsure": Response.UNKNOWN,
}


def check(request, context):
    if request.service == "slow":
        time.sleep(60)
    if request.service == "guarded" and ("token", "hunter2") not in context.invocation_metadata():
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is hunter2")
    if request.service not in STATUSES:
        context.abort(grpc.StatusCode.NOT_FOUND, "unknown service")
    return Response(status=STATUSES[request.service])


handler = grpc.unary_unary_rpc_method_handler(
    check, health.HealthCheckRequest.FromString, Response.SerializeToString
)
server = grpc.server(ThreadPoolExecutor(4), options=[("grpc.so_reuseport", 0)])
server.add_generic_rpc_handlers(
    [grpc.method_handlers_generic_handler("grpc.health.v1.Health", {"Check": handler})]
)
identity = (Path("server.key").read_bytes(), Path("server.pem").read_bytes())
plain = server.add_insecure_port("127.0.0.1:0")
secure = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([identity]))
server.add_insecure_port("unix:grpc.sock")
server.start()

# A real server that lacks the health service.
bare = grpc.server(ThreadPoolExecutor(1))
bare.add_insecure_port("unix:bare.sock")
bare.start()

print(plain, secure, flush=True)
server.wait_for_termination()
