"""NFS-Ganesha on loopback, with libnfs's programs as its client."""

from harness import free_port, run, tool, wait_until


class NfsServer:
    def __init__(self, lab, share):
        self.port, home = free_port(), lab.directory / "nfs"
        home.mkdir()
        (home / "config").write_text(f"""
            NFS_CORE_PARAM {{ Protocols = 4; Enable_NLM = false; Enable_RQUOTA = false;
                              NFS_Port = {self.port}; Bind_addr = 127.0.0.1; }}
            NFSv4 {{ Graceless = true; RecoveryRoot = {home}; }}
            EXPORT {{ Export_Id = 1; Path = {share}; Pseudo = /share; Access_Type = RW;
                      Squash = No_root_squash; FSAL {{ Name = VFS; }} }}
        """)
        arguments = ["-F", "-f", home / "config", "-p", home / "pid", "-L", home / "ganesha.log"]
        self.process = lab.spawn(tool("ganesha.nfsd"), *arguments, log=home / "output.log")
        wait_until(lambda: run(tool("nfs-ls"), self.url(""), check=False).returncode == 0)

    def url(self, name):
        return f"nfs://127.0.0.1/share/{name}?version=4&nfsport={self.port}"
