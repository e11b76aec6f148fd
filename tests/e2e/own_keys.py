"""What the tests of SSE-C share. A client's own key is taken only over TLS."""

OWN_KEY = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "the client's own key, 32 bytes.."}
OTHER_KEY = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "o" * 32}


def as_source(key):
    return {f"CopySource{name}": value for name, value in key.items()}
