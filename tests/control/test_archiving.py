import os
import tarfile

from routerapp.control.maintenance.archiving import add_folder


def test_links_stay_links_and_nothing_gains_rights(tmp_path):
    (home := tmp_path / "homes/one").mkdir(parents=True)
    (outside := tmp_path / "outside").mkdir()
    (outside / "secret").write_text("the host's")
    (home / "link").symlink_to(outside)
    (home / "program").write_text("mine")
    (home / "program").chmod(0o4755)
    os.mkfifo(home / "pipe")
    home.joinpath(*"d" * 210).mkdir(parents=True)

    with tarfile.open(tmp_path / "archive", "w") as archive:
        (warning,) = add_folder(archive, home, tmp_path, tmp_path)

    assert "more than 200 folders deep" in warning
    with tarfile.open(tmp_path / "archive") as archive:
        link, program = (member for member in archive if not member.isdir())
        assert (link.name, link.linkname) == ("homes/one/link", str(outside))
        assert (program.mode, archive.extractfile(program).read()) == (0o755, b"mine")
