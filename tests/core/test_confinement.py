"""Hosts and sizes, as people type them."""

import random

import pytest

from routerapp.core.confinement.hosts import Destination
from routerapp.core.confinement.sizes import parse_size


@pytest.mark.parametrize(
    ("typed", "host", "port"),
    [
        (" API.Vendor.example. ", "api.vendor.example", 443),
        ("*.vendor.example:8443", "*.vendor.example", 8443),
        ("bücher.example", "xn--bcher-kva.example", 443),
        ("10.0.0.5:5432", "10.0.0.5", 5432),
        ("[2001:DB8:0::1]:80", "2001:db8::1", 80),
        ("*:80", "*", 80),
    ],
)
def test_a_host_is_read(typed, host, port):
    assert Destination.parse(typed) == Destination(host, port)


@pytest.mark.parametrize(
    "typed", ["", "https://a.example", "a.example/x", "a,b", "a b", "a:0", "a:65536", "a..b", "*a.b", "127.1", "::1"]
)
def test_what_is_not_a_host_is_refused(typed):
    with pytest.raises(ValueError, match="HOST:PORT"):
        Destination.parse(typed)


def test_any_text_is_refused_or_reads_back_as_it_is_written():
    rng, read = random.Random(1), 0
    for _ in range(3000):
        typed = "".join(rng.choices(["a", "B", "1", "80", ".", ":", "*", "[", "]", "::", "é", "\0", " "], k=4))
        try:
            destination = Destination.parse(typed)
        except ValueError:
            continue
        read += 1
        assert Destination.parse(str(destination)) == destination
    assert read > 100


@pytest.mark.parametrize(
    ("rule", "asked", "covered"),
    [
        ("*.vendor.example", "a.b.vendor.example", True),
        ("*.vendor.example", "vendor.example", False),
        ("*.vendor.example", "evilvendor.example", False),
        ("vendor.example", "a.vendor.example", False),
        ("vendor.example", "vendor.example:80", False),
        ("localhost:5432", "127.0.0.1:5432", True),
        ("localhost:5432", "127.0.0.2:5432", False),
        ("*", "vendor.example", True),
        ("*", "localhost", False),
    ],
)
def test_what_a_rule_covers(rule, asked, covered):
    assert Destination.parse(rule).covers(Destination.parse(asked)) is covered


def test_sizes():
    assert [parse_size(text) >> 20 for text in ("512M", "2G", "1.5g", " 2 GiB ", "2GB")] == [
        512,
        2048,
        1536,
        2048,
        2048,
    ]
    for text in ("", "2", "0G", "-1G", "2K", "1,5G", "lots"):
        with pytest.raises(ValueError, match="512M or 2G"):
            parse_size(text)
