"""The development server has no TLS, so a real proxy that demands a client's certificate stands before it."""

import socket
import subprocess

from tests.support.cluster import TEMPORAL, free_port
from tests.support.project import FIX, wait_for


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_mutual_tls_and_an_api_key(project, cluster, tmp_path):
    key, certificate, log, port = tmp_path / "key.pem", tmp_path / "cert.pem", tmp_path / "access.log", free_port()
    names = "-subj /CN=temporal -addext subjectAltName=DNS:temporal -addext basicConstraints=critical,CA:FALSE"
    project.sh(f"openssl req -x509 -newkey rsa:2048 -nodes -days 1 {names} -keyout {key} -out {certificate}")
    argv = [TEMPORAL.with_name("nghttpx"), "--conf=/dev/null", "--single-process", f"--frontend=127.0.0.1,{port}"]
    argv += [f"--backend={cluster.server.address.replace(':', ',')};;proto=h2", "--verify-client"]
    argv += [
        f"--verify-client-cacert={certificate}",
        f"--accesslog-file={log}",
        "--accesslog-format=$http_authorization",
    ]
    proxy = subprocess.Popen([*argv, key, certificate], env=project.env, stderr=subprocess.DEVNULL)
    try:
        wait_for(lambda: is_open(port))
        cluster.flags[1] = f"127.0.0.1:{port}"
        assert "No Temporal server can be used" in project.run(FIX, *cluster.flags).err
        secured = {
            "TEMPORAL_API_KEY": "dummy-api-key",
            "TEMPORAL_TLS_SERVER_NAME": "temporal",
            "TEMPORAL_TLS_SERVER_CA_CERT_PATH": str(certificate),
            "TEMPORAL_TLS_CLIENT_CERT_PATH": str(certificate),
            "TEMPORAL_TLS_CLIENT_KEY_PATH": str(key),
        }
        project.env |= secured
        cluster.start_workers(["far"], "--engine", f"cmd:{FIX}", env=secured)
        assert project.run(FIX, *cluster.flags).outcome == ("proven", 0)
        assert "Bearer dummy-api-key" in log.read_text()
        cluster.workers["far"].terminate()
        cluster.workers["far"].wait(30)
    finally:
        proxy.kill()
        proxy.wait()
