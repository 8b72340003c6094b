"""Real sockets and processes, all on 127.0.0.1."""

import asyncio
import random
import re
import ssl
import subprocess
import sys
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

PROGRAMS = Path(sys.executable).parent


class Relay:
    """Passes connections on to a port. It counts bytes, and may add TLS, delays and drops."""

    def __init__(self, port, *, tls=None, drop_after=None, delay_s=0.0, seed=0):
        """A connection is cut after a random number of bytes, `drop_after` on average."""
        self.target, self.counts, self.down = port, Counter(), False
        self._tls, self._drop_after, self._delay_s = tls, drop_after, delay_s
        self._chance, self._ready = random.Random(seed), threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def __enter__(self):
        self._thread.start()
        self._ready.wait()
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._done.set)
        self._thread.join()

    async def _serve(self):
        self._loop, self._done = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._connect, "127.0.0.1", 0, ssl=self._tls)
        self.port = server.sockets[0].getsockname()[1]
        self._ready.set()
        await self._done.wait()
        server.close()

    async def _connect(self, near_reader, near):
        left = self._chance.expovariate(1 / self._drop_after) if self._drop_after else float("inf")

        async def carry(reader, writer):
            nonlocal left
            with suppress(OSError):
                while chunk := await reader.read(4096):
                    await asyncio.sleep(self._chance.uniform(0, self._delay_s))
                    left -= len(chunk)
                    if left < 0 or self.down:
                        self.counts["drops"] += 1
                        break
                    self.counts["bytes"] += len(chunk)
                    self.counts["posts"] += chunk.startswith(b"POST ")
                    writer.write(chunk)
                    await writer.drain()
            near.transport.abort()
            far.transport.abort()

        try:
            if self.down:
                raise ConnectionRefusedError
            far_reader, far = await asyncio.open_connection("127.0.0.1", self.target)
        except OSError:
            near.transport.abort()
            return
        with suppress(asyncio.CancelledError):
            await asyncio.gather(carry(near_reader, far), carry(far_reader, near))


@contextmanager
def lab_process(database, workers=1, under=()):
    """`tbscreen-lab serve`, and its port. It ends by SIGKILL."""
    options = ["--db", database, "--port", "0", "--workers", str(workers)]
    command = [*under, PROGRAMS / "tbscreen-lab", "serve", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = process.stderr.readline()
            address = re.search(r"http://127\.0\.0\.1:(\d+)", said)
            assert address, said + process.stderr.read()
            threading.Thread(target=_pass_on, args=[process.stderr], daemon=True).start()
            yield int(address[1])
        finally:
            process.kill()


def _pass_on(stream):
    with suppress(ValueError):
        sys.stderr.writelines(stream)


_AUTHORITY_SETTINGS = """
[ca]
default_ca = own
[own]
database = index
serial = serial
new_certs_dir = .
default_md = sha256
policy = any
copy_extensions = copy
unique_subject = no
[any]
commonName = supplied
"""
_NEW_KEY = "req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


class Authority:
    """A certificate authority of one test's own."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        for name, content in [("ca.cnf", _AUTHORITY_SETTINGS), ("index", ""), ("serial", "01")]:
            (folder / name).write_text(content)
        usage = "-addext keyUsage=keyCertSign"
        self._openssl(f"{_NEW_KEY} -x509 -subj /CN=authority {usage} -keyout ca.key -out ca.pem")
        self.path = folder / "ca.pem"

    def server(self, first_year=2020, last_year=2099, name="IP:127.0.0.1"):
        """TLS settings with a certificate for these years."""
        names = f"-subj /CN=lab -addext subjectAltName={name}"
        self._openssl(f"{_NEW_KEY} {names} -keyout lab.key -out lab.csr")
        dates = f"-startdate {first_year}0101000000Z -enddate {last_year}1231000000Z"
        signer = "-config ca.cnf -cert ca.pem -keyfile ca.key"
        self._openssl(f"ca -batch -notext {signer} {dates} -in lab.csr -out lab.pem")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.folder / "lab.pem", self.folder / "lab.key")
        return context

    def _openssl(self, words):
        subprocess.run(
            ["openssl", *words.split()], cwd=self.folder, check=True, capture_output=True
        )
