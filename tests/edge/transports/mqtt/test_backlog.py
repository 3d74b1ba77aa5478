from siamese_edge.edge.transports.mqtt.backlog import BacklogDetector


def test_first_burst_is_a_backlog_however_late_and_long_it_is():
    detector = BacklogDetector()
    assert not detector.check_trigger(qos=0, now=0)
    assert all(detector.check_trigger(qos=1, now=100 + index * 0.01) for index in range(1000))
    assert not any(detector.check_trigger(qos=1, now=111 + index * 0.01) for index in range(10))


def test_regular_triggers_are_accepted_half_a_second_after_the_first():
    detector = BacklogDetector()
    assert [detector.check_trigger(qos=2, now=index * 0.2) for index in range(5)] == [True, True, True, False, False]
