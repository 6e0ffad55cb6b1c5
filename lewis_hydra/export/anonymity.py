"""Find what would give an author away: local paths, user and host names, addresses and keys."""

import ast
import getpass
import io
import os
import pwd
import re
import subprocess
import tokenize
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lewis_hydra.errors import UserError
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.claims import latest_claim
from lewis_hydra.store.files import Content

# An absolute path, which may follow file:// or a host's name, but not be part of a web address.
_BEFORE_A_PATH = r"(file://[\w.-]*|(?<![\w.@-])[\w.@-]+:|(?<![\w.:/)\]}>*~]))"
_UNIX_PATH = _BEFORE_A_PATH + r"/(?!usr/|bin/|dev/|proc/)[A-Za-z][\w.-]+/[\w./-]+"
_PATH_IN_A_HOME = r"(?<![\w)\]])~[a-z][\w.-]+/[\w./-]+"
_WINDOWS_PATH = r"(\b[A-Za-z]:|(?<![\w\\])\\+\\[\w.-]{2,})[\\/]+\w[\w.-]+[\\/][\w\\/.-]+"
_ANY_PATH = "|".join([_UNIX_PATH, _PATH_IN_A_HOME, _WINDOWS_PATH])
_ANY_ADDRESS = r"(?<![\w.+-])[\w.+-]+@[\w-]+(\.[\w-]+)*\.[A-Za-z]{2,}\b"
_ANY_KEY = r"\b([0-9a-f]{40}|(wandb_v1_|hf_|ghp_|sk-)[\w-]{30,})\b"
_AS_A_WORD = r"((?<![A-Za-z0-9])|(?<=[a-z])(?=[A-Z]))(?i:{})(?![a-z0-9])"  # in CamelCase too
_COMMON_NAMES = {"root", "user", "admin", "ubuntu", "localhost"}  # names that give no one away


class Anonymity:
    """Finds what must not be in an export of these runs, less the texts that the user allows."""

    def __init__(self, store: Store, folders: list[RunFolder], allowed: Iterable[str]) -> None:
        places = (store.root.parent, Path.cwd(), Path.home())
        secrets = (v for k, v in os.environ.items() if re.search("KEY|TOKEN|SECRET|PASSWORD", k))
        exact = [f"{path}/" for path in places if path != path.parent]
        exact += [secret for secret in secrets if len(secret) >= 16]
        self._allowed = {text.lower() for text in allowed}
        known = "|".join(re.escape(text) + r"[\w./-]*" for text in exact) or "(?!)"
        self._without_names = "|".join([known, _ANY_PATH, _ANY_ADDRESS, _ANY_KEY])
        names = [re.escape(name) for name in sorted(_names(folders), key=len, reverse=True)]
        self._all = "|".join([self._without_names, *(_AS_A_WORD.format(name) for name in names)])
        # Among numbers, bytes would now and then spell a short name, or look like some path.
        telling = (f"(?i:{name})" if len(name) >= 6 else f"/{name}/" for name in names)
        self._in_binary = "|".join([known, *telling]).encode()

    def redacted(self, text: str) -> str:
        return re.sub(self._all, lambda m: m[0] if self._is_allowed(m[0]) else "anonymous", text)

    def check(self, where: str, text: str, *, names: bool = True) -> None:
        """Refuse a text that would give the author away.

        Texts that we wrote take `names=False`, so that a user called Adam can export a run with
        Adam.
        """
        found = re.finditer(self._all if names else self._without_names, text)
        self._refuse(where, (match[0] for match in found))

    def cleaned(self, where: str, content: Content) -> Content:
        """Redact the comments and docstrings of a user's file, and refuse a find anywhere else."""
        if where.endswith(".py"):
            with suppress(SyntaxError, UnicodeError):
                return self._cleaned_source(where, bytes(content).decode()).encode()
        self._check_file(where, content)
        return content

    def _check_file(self, where: str, content: Content) -> None:
        if b"\0" not in bytes(content[:4096]):
            self.check(where, bytes(content).decode(errors="replace"))
            return
        found = re.finditer(self._in_binary, content)
        self._refuse(where, (match[0].decode(errors="replace") for match in found))
        if content[:4] == b"PK\3\4":  # xlsx, npz and torch's files are archives
            with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as archive:
                for name in archive.namelist():
                    self._check_file(f"{name} in {where}", archive.read(name))

    def _cleaned_source(self, where: str, source: str) -> str:
        nodes = list(ast.walk(ast.parse(source.encode())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        remarks = []
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            if token.type == tokenize.COMMENT:
                remarks.append(token.string)
            elif token.type == tokenize.NAME:
                self.check(f"{where}, line {token.start[0]},", token.string)
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
                if node in docstrings:
                    remarks.append(ast.get_source_segment(source, node) or "")
                else:
                    self.check(f"{where}, line {node.lineno},", str(node.value))
        for remark in sorted(remarks, key=len, reverse=True):
            source = source.replace(remark, self.redacted(remark))
        return source

    def _is_allowed(self, text: str) -> bool:
        return text.lower() in self._allowed

    def _refuse(self, where: str, found: Iterable[str]) -> None:
        if text := next((text for text in found if not self._is_allowed(text)), None):
            raise UserError(
                f"nothing was exported: {where} holds {text!r}, which may give you away. "
                "Launch again without it or, if it is harmless, pass it to --allow"
            )


def _names(folders: list[RunFolder]) -> set[str]:
    """Collect the names of this user and their W&B team, and of the machines that they used."""
    hosts = {latest_claim(folder).record.get("process", {}).get("host", "") for folder in folders}
    hosts.add(os.uname().nodename)
    names = {getpass.getuser(), *hosts, *(host.partition(".")[0] for host in hosts)}
    names |= {folder.setting()[0].wandb.entity or "" for folder in folders}
    names |= {os.getenv("WANDB_ENTITY", ""), _from_git("github.user")}
    full_names = [_from_git("user.name")]
    with suppress(KeyError):
        full_names.append(pwd.getpwuid(os.getuid()).pw_gecos.partition(",")[0])
    for full_name in full_names:
        names |= {full_name, full_name.rpartition(" ")[2]}
    return {name for name in names if name and name.lower() not in _COMMON_NAMES}


def _from_git(key: str) -> str:
    """Return a value of the user's git configuration, or "" without one."""
    try:
        return subprocess.check_output(["git", "config", "--get", key], text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return ""
