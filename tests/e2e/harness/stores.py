"""Distributed stores that a mount of a URL is tested on. All of a store's nodes are on loopback."""

import json
import uuid

from .commands import free_port, run, tool, wait_until
from .servers import ROOT_PASSWORD, ROOT_USER, Server


class Store:
    """Has `urls`, one for each node that serves S3, and `nodes`, the servers behind them."""

    keys = (ROOT_USER, ROOT_PASSWORD)

    def __init__(self, nodes):
        self.nodes = nodes
        self.urls = [node.url for node in nodes]

    def s3(self):
        return next(it for it in self.nodes if it.process.poll() is None).s3(*self.keys)

    def kill(self, url):
        process = self.nodes[self.urls.index(url)].process
        process.kill()
        process.wait()

    def _wait_until_all_serve(self):
        from botocore.exceptions import BotoCoreError, ClientError

        def serves(node):
            assert node.process.poll() is None, node.log.read_text()[-4000:]
            try:
                return node.s3(*self.keys).list_buckets()
            except (BotoCoreError, ClientError):
                return False

        for node in self.nodes:
            wait_until(lambda node=node: serves(node), node.name, timeout=180, interval=0.25)
        return self


class MinioCluster(Store):
    """Four MinIO processes with one drive each."""

    def __init__(self, lab):
        super().__init__([lab.minio(f"node{number}", drives=1) for number in range(4)])

    def start(self):
        members = [f"{node.url}{node.drives[0]}" for node in self.nodes]
        for node in self.nodes:
            # In a container, MinIO must be told which of the members it is.
            node.env["_MINIO_SERVER_LOCAL"] = f"127.0.0.1:{node.port}"
            node.launch(*members)
        for node in self.nodes:
            node.wait_until_ready()
        # A node calls itself ready before it has saved its first settings, which takes a quorum.
        return self._wait_until_all_serve()


class Ceph(Store):
    """One monitor, one OSD on a file, and two gateways."""

    def __init__(self, lab):
        super().__init__([Server(lab, f"rgw{number}", drives=1) for number in range(2)])
        self.lab = lab
        self.directory = lab.directory / "ceph"
        self.config = self.directory / "ceph.conf"

    def start(self):
        fsid, monitor = uuid.uuid4(), f"[v2:127.0.0.1:{free_port()}]"
        for name in ("mon", "osd"):
            (self.directory / name).mkdir(parents=True)
        settings = f"""[global]
            fsid = {fsid}
            mon host = {monitor}
            public addr = 127.0.0.1
            auth cluster required = none
            auth service required = none
            auth client required = none
            ms mon client mode = crc
            run dir = {self.directory}
            crash dir = {self.directory}
            admin socket =
            log file = /dev/null
            mon cluster log file = /dev/null
            mon data = {self.directory}/mon
            mon data avail crit = 1
            osd data = {self.directory}/osd
            osd pool default size = 1
            osd pool default pg num = 4
            osd pool default pg autoscale mode = off
            osd crush chooseleaf type = 0
            bluestore block size = {32 << 30}
            rgw data = {self.directory}
        """
        self.config.write_text("".join(line.strip() + "\n" for line in settings.splitlines()))
        self._run("monmaptool", "--create", "--addv", "a", monitor, "--fsid", fsid, "monmap")
        self._run("ceph-mon", "--mkfs", "-i", "a", "--monmap", "monmap")
        self._spawn("ceph-mon", "-i", "a", "--public-addrv", monitor)
        disk = uuid.uuid4()
        self._run("ceph", "osd", "new", disk)
        self._run("ceph-osd", "--mkfs", "-i", "0", "--osd-uuid", disk)
        self._spawn("ceph-osd", "-i", "0")
        keys = ["--access-key", ROOT_USER, "--secret", ROOT_PASSWORD]
        self._run("radosgw-admin", "user", "create", "--uid=test", "--display-name=test", *keys)
        for node in self.nodes:
            frontend = f"--rgw-frontends=beast endpoint=127.0.0.1:{node.port} tcp_nodelay=1"
            node.process = self._spawn("radosgw", frontend, log=node.log)
        return self._wait_until_all_serve()

    def _run(self, program, *arguments):
        run(tool(program), "-c", self.config, *arguments, cwd=self.directory, timeout=180)

    def _spawn(self, program, *arguments, log=None):
        log = log or self.directory / f"{program}.log"
        return self.lab.spawn(tool(program), "-c", self.config, "-f", *arguments, log=log)


class Garage(Store):
    """Three nodes, each with a copy of everything."""

    # Garage takes only keys of this form.
    keys = ("GK" + "1" * 24, "2" * 64)

    def __init__(self, lab):
        super().__init__([Server(lab, f"garage{number}", drives=1) for number in range(3)])

    def start(self):
        addresses = [self._launch(node) for node in self.nodes]
        first = self.nodes[0]
        for address in addresses[1:]:
            wait_until(lambda it=address: self._try(first, "node", "connect", it), address)
        for address in addresses:
            command = ["layout", "assign", "-z", "here", "-c", "30G", address.split("@")[0]]
            wait_until(lambda it=command: self._try(first, *it), "the node to join")
        assert self._try(first, "layout", "apply", "--version", "1")
        wait_until(lambda: self._try(first, "key", "import", "--yes", *self.keys), "the key")
        assert self._try(first, "key", "allow", "--create-bucket", self.keys[0])
        return self._wait_until_all_serve()

    def _launch(self, node):
        """Gives the address by which the other nodes find it."""
        address = f"127.0.0.1:{free_port()}"
        settings = {
            "metadata_dir": str(node.directory / "meta"),
            "data_dir": str(node.drives[0]),
            "replication_factor": len(self.nodes),
            "rpc_bind_addr": address,
            "rpc_public_addr": address,
            "rpc_secret": "3" * 64,
            "s3_api.s3_region": "us-east-1",
            "s3_api.api_bind_addr": f"127.0.0.1:{node.port}",
        }
        config = node.directory / "garage.toml"
        config.write_text("".join(f"{key} = {json.dumps(it)}\n" for key, it in settings.items()))
        command = [tool("garage"), "-c", config, "server"]
        node.process = node.lab.spawn(*command, log=node.log, env={"RUST_LOG": "warn"})
        return wait_until(lambda: self._try(node, "node", "id", "-q"), node.name).stdout.strip()

    @staticmethod
    def _try(node, *arguments):
        result = run(tool("garage"), "-c", node.directory / "garage.toml", *arguments, check=False)
        return result if result.returncode == 0 else None
