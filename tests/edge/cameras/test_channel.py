import pickle
import socket
from contextlib import closing

import numpy as np
import pytest

from siamese_edge.edge.cameras.channel import Channel


@pytest.mark.parametrize(("closes_peer", "expected_error"), [(False, TimeoutError), (True, EOFError)])
def test_incomplete_message_does_not_block_the_receiver(closes_peer, expected_error):
    local_socket, peer_socket = socket.socketpair()
    with closing(Channel(local_socket)) as channel, peer_socket:
        peer_socket.sendall(pickle.dumps(np.zeros(1000, np.uint16), protocol=5)[:1000])
        if closes_peer:
            peer_socket.close()
        with pytest.raises(expected_error):
            channel.receive(timeout_s=0.05)
