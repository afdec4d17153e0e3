import pytest

import fastintrinsic as fi
from fastintrinsic.runtime import memory


@pytest.mark.parametrize(
    ("text", "size"), [("512MiB", 2**29), ("1.5 gb", 15 * 10**8), ("2G", 2**31), ("900", 900), (1e6, 10**6)]
)
def test_sizes_are_read_as_people_write_them(text, size):
    assert memory.parse_size(text) == size <= memory.parse_size(memory.format_size(size))


@pytest.mark.parametrize("size", ["", "MiB", "-1", "12 parsecs", 0, float("nan"), float("inf"), [1]])
def test_what_is_no_size_is_refused(size):
    with pytest.raises(fi.InputError, match="memory="):
        memory.parse_size(size)


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/pod/job", {"pod/memory.max": "3000", "pod/job/memory.max": "max"}, 3000),
        ("0::/", {"memory.max": "max"}, None),
        ("4:memory:/docker/abc\n1:cpu:/", {"memory/memory.limit_in_bytes": "2000"}, 2000),
    ],
)
def test_the_containers_limit_is_found(tmp_path, membership, files, limit):
    for name, text in {
        "proc/self/cgroup": membership,
        **{f"sys/fs/cgroup/{name}": text for name, text in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory.container_limit(tmp_path) == limit
