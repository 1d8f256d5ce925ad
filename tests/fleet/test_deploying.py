"""The files of packaging/fleet, against the programs that read them."""

import json
import re
import urllib.request
import uuid

import pytest
import yaml
from support.harness import BUILD, ROOT, SONDE, Process, conda, program, run, wait_until
from support.loopback import free_port

FILES = ROOT / "packaging/fleet"
_, DAEMON_SET = yaml.safe_load_all((FILES / "daemonset.yaml").read_text())
(CONTAINER,) = DAEMON_SET["spec"]["template"]["spec"]["containers"]
AS_ANOTHER_USER = ("setpriv", "--reuid=33", "--regid=33", "--clear-groups")


def test_the_rules_fire_for_a_slower_p99_and_a_leak_and_nothing_else():
    run("promtool", "test", "rules", ROOT / "tests/fleet/rules_test.yml")


def test_systemd_takes_the_unit(tmp_path):
    unit = tmp_path / "sonde@.service"
    unit.write_text((FILES / unit.name).read_text().replace("/usr/bin/sonde", str(SONDE)))
    assert run("systemd-analyze", "verify", "--man=no", tmp_path / "sonde@shop.service").stderr == ""


@pytest.fixture(name="bundle", scope="module")
def unpacked_image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    tag = run(ROOT / "scripts/build-image", timeout_s=600).stdout.split()[-1]
    (folder / "layout").mkdir()
    run("tar", "-C", folder / "layout", "-xf", BUILD / "sonde-image.tar")
    run("umoci", "unpack", "--image", f"{folder}/layout:{tag}", folder / "bundle")
    return folder / "bundle"


def in_container(bundle, capabilities, *words):
    """With the host's pids and loopback, and nothing else of its."""
    config = json.loads((bundle / "config.json").read_text())
    held = [f"CAP_{name}" for name in capabilities]
    config["process"] |= {"terminal": False, "args": ["/usr/bin/sonde", *map(str, words)]}
    config["process"]["capabilities"] = dict.fromkeys(("bounding", "effective", "permitted"), held)
    config["process"].pop("rlimits", None)
    config["root"]["readonly"] = True
    config["linux"]["namespaces"] = [{"type": kind} for kind in ("mount", "ipc", "uts")]
    (bundle / "config.json").write_text(json.dumps(config))
    return Process("runc", "--root", bundle.parent / "state", "run", "--bundle", bundle, uuid.uuid4().hex)


@pytest.fixture(name="service")
def busy_process_of_another_user():
    """Its name. Only that user can reach its program."""
    name = f"busy{uuid.uuid4().hex[:8]}"
    script = f'mount -t tmpfs -o uid=33,mode=700 none /mnt && cp "$0" /mnt/{name} && exec "$@" /mnt/{name} 600'
    with Process("unshare", "-m", "sh", "-c", script, program("profile/split.c"), *AS_ANOTHER_USER) as process:
        wait_until(lambda: name in open(f"/proc/{process.pid}/comm").read())
        yield name


@pytest.mark.long
@pytest.mark.timeout(700)
def test_the_daemon_sets_capabilities_suffice(bundle, service):
    port = free_port()
    words = [word.replace("0.0.0.0:9435", str(port)) for word in CONTAINER["args"]]
    capabilities = CONTAINER["securityContext"]["capabilities"]["add"]
    with in_container(bundle, capabilities, *words, "--name", service, "--folded") as sonde:
        sonde.wait_for("Ctrl-C", "stderr")
        fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
        metrics = lambda: fetch(f"http://127.0.0.1:{port}/metrics").read().decode()
        wait_until(lambda: re.search(r"^sonde_profile_samples_total \d\d", metrics(), re.M), 60)
        assert re.search(r"main;heavy", sonde.interrupt().stdout)


@pytest.mark.long
@pytest.mark.timeout(700)
def test_the_debug_profiles_capabilities_suffice(bundle, service):
    capabilities = json.loads((FILES / "debug-profile.json").read_text())["securityContext"]["capabilities"]["add"]
    words = ("latency", "--name", service, "--fast", "--duration", "3s", "light")
    with in_container(bundle, capabilities, *words) as sonde:
        assert re.search(r"FUNCTION\n +[1-9].*light", sonde.finish().stdout)


@pytest.fixture(name="kubectl")
def client_of_an_api_server(tmp_path):
    """With no kubelet, so nothing is run."""
    tools = conda("kubernetes-server", "kubernetes-client", "etcd") / "bin"
    store, peer, port = (f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port())
    run("openssl", "genrsa", "-out", tmp_path / "key")
    (tmp_path / "tokens").write_text("token,admin,1,system:masters\n")
    etcd = (tools / "etcd", f"--data-dir={tmp_path}/etcd", f"--listen-peer-urls={peer}")
    etcd += (f"--listen-client-urls={store}", f"--advertise-client-urls={store}")
    server = (tools / "kube-apiserver", f"--etcd-servers={store}", f"--cert-dir={tmp_path}", f"--secure-port={port}")
    server += ("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none")
    server += (f"--token-auth-file={tmp_path}/tokens", "--service-account-issuer=test")
    server += tuple(f"--service-account-{use}-file={tmp_path}/key" for use in ("key", "signing-key"))
    server += ("--disable-admission-plugins=ServiceAccount",)
    client = (tools / "kubectl", f"--server=https://127.0.0.1:{port}", "--token=token", "--insecure-skip-tls-verify")
    client += (f"--cache-dir={tmp_path}/cache", "--warnings-as-errors")
    with open(tmp_path / "log", "wb") as log, Process(*etcd, stderr=log), Process(*server, stderr=log):
        wait_until(lambda: run(*client, "get", "--raw=/readyz", status=None).stdout == "ok", 300)
        yield lambda *words: run(*client, *words, cwd=ROOT).stdout


@pytest.mark.long
@pytest.mark.timeout(900)
def test_kubernetes_takes_the_manifests(kubectl):
    assert "daemonset.apps/sonde created" in kubectl("apply", "--validate=strict", "-f", FILES / "daemonset.yaml")

    (recipe,) = re.findall(r"^    kubectl (debug (?:.*\\\n)*.*)", (ROOT / "docs/deploying.md").read_text(), re.M)
    kubectl("run", "shop", "--image=shop")
    kubectl(*(word for word in recipe.split() if word not in ("\\", "-it")))
    (added,) = json.loads(kubectl("get", "pod", "shop", "-o", "json"))["spec"]["ephemeralContainers"]
    assert added["targetContainerName"] == "shop" and added["command"][:2] == ["sonde", "latency"]
    assert "BPF" in added["securityContext"]["capabilities"]["add"]
