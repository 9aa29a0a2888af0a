"""Publishes three messages through godwit-broker and consumes them."""

import argparse
import os
import queue
import sys
from pathlib import Path

import grpc

# grpcio-tools compiles arke.proto on import, finding it on sys.path. An
# application would run protoc once and import arke_pb2 and arke_pb2_grpc.
sys.path.append(str(Path(__file__).resolve().parents[3] / "internal/arkepb"))
arke, services = grpc.protos_and_services("arke.proto")

ORDERS = ["tea", "toast", "jam"]
TIMEOUT_SECONDS = 60


def run(channel: grpc.Channel, broker: "arke.ConnectionConfiguration") -> None:
    # The proxy knows a client by its connection, so all calls share one channel.
    producer = services.ProducerStub(channel)
    producer.Connect(broker, timeout=TIMEOUT_SECONDS)

    # Subscribing declares the queue. A message published earlier would reach nobody.
    source = arke.Source(
        name="kitchen",
        prefetch_count=10,
        address=arke.Address(name="shop", subjects=["order.*"]),
    )
    requests: queue.Queue["arke.Consume | None"] = queue.Queue()
    requests.put(arke.Consume(src=source))
    call = services.ConsumerStub(channel).Consume(
        iter(requests.get, None), timeout=TIMEOUT_SECONDS
    )
    try:
        if "arke-subscription" not in dict(call.initial_metadata()):
            sys.exit(f"subscribing: {call.details()}")
        publish(producer)
        consume(call, requests)
    finally:
        requests.put(None)  # Half-closing ends the call.
    producer.Disconnect(arke.Empty(), timeout=TIMEOUT_SECONDS)


def publish(producer: "services.ProducerStub") -> None:
    """Sends every order without waiting; the answers come back in order."""
    address = arke.Address(name="shop", subjects=["order.placed"])
    messages = (
        arke.Message(address=address, body=order.encode(), persistent=True)
        for order in ORDERS
    )
    answers = producer.Publish(messages, timeout=TIMEOUT_SECONDS)
    for order, answer in zip(ORDERS, answers, strict=True):
        if not answer.success:
            sys.exit(f"publishing {order}: {answer.error.message}")
        print("published", order)


def consume(call: grpc.Call, requests: "queue.Queue[arke.Consume | None]") -> None:
    """Acknowledges deliveries until the proxy has answered an ack for each order."""
    settled = 0
    while settled < len(ORDERS):
        response = next(call)
        if response.HasField("msg"):
            print("consumed", response.msg.body.decode())
            requests.put(arke.Consume(ack=arke.MessageConsumed(uuid=response.msg.uuid)))
        elif response.consumed_response.success:
            settled += 1
        else:
            sys.exit(f"acknowledging: {response.consumed_response.error.message}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="127.0.0.1:50051", help="the proxy")
    parser.add_argument("--provider", default="nats", help="nats or amqp091")
    parser.add_argument("--host", default="", help="the broker; empty is the proxy's embedded one")
    parser.add_argument("--port", type=int, default=0, help="the broker's port; 0 is the provider's usual one")
    args = parser.parse_args()
    broker = arke.ConnectionConfiguration(
        provider=args.provider,
        host=args.host,
        port=args.port,
        client_name="python-example",
        credentials=arke.Credentials(
            username=os.environ.get("BROKER_USERNAME", ""),
            password=os.environ.get("BROKER_PASSWORD", ""),
        ),
    )
    with grpc.insecure_channel(args.target) as channel:
        try:
            run(channel, broker)
        except grpc.RpcError as error:
            sys.exit(f"{error.code().name}: {error.details()}")


if __name__ == "__main__":
    main()
