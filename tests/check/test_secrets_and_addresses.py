"""The Secrets that open data, and the addresses of LoadBalancers."""

import pytest

from tests.check.support import labelled, obj, release, text
from tests.check.test_argocd import application
from tests.check.test_data import annotated, stateful_set, switched, switching
from tests.check.test_unseen_data import LOST, pod, synced, workload
from tests.check.test_what_fails import SPARED, STORE, assert_graded, cases, flux, k3s, profile

BY_KEY = [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}}]
APP, NAMING = workload(env=BY_KEY), {"auth": {"existingSecret": "login"}}
DATABASE = obj("postgresql.cnpg.io/v1", "Cluster", "pg", spec={"superuserSecret": {"name": "login"}})


def secret(*keys, name="login", namespace="shop"):
    return obj("v1", "Secret", name, namespace, stringData=dict.fromkeys(keys or ["password"], "x"))


def external(*keys, **spec):
    spec = {"target": {"name": "login"}, "data": [{"secretKey": key} for key in keys]} | spec
    return obj("external-secrets.io/v1", "ExternalSecret", "from-vault", spec=spec)


def sealed(*keys):
    return obj("bitnami.com/v1alpha1", "SealedSecret", "login", spec={"encryptedData": dict.fromkeys(keys, "x")})


def pruned(user, graded, *more):
    return flux(user, secret()), flux(user, *more), graded


def prefixed(prefix, *objects):
    return flux(APP, *objects) | {"apps/kustomization.yaml": {"resources": ["all.yaml"], "nameSuffix": prefix}}


SECRETS = {
    "a workload with a claim uses it": pruned(APP, LOST),
    "or one with none": pruned(workload(volume=None, env=BY_KEY), ""),
    "a database names it": pruned(DATABASE, LOST),
    "a release's values do": pruned(release(values=NAMING), LOST),
    "under k3s": pruned(k3s(valuesContent=text(NAMING)), LOST),
    "under Sveltos": pruned(profile(NAMING), LOST),
    "under Argo CD": pruned(application(source={"helm": {"valuesObject": NAMING}}), LOST),
    "only for an Ingress": pruned(release(values={"ingress": {"tls": [{"secretName": "login"}]}}), ""),
    "an Application prunes it": (synced(APP, secret()), synced(APP), LOST),
    "it is taken out of the workload too": (flux(APP, secret()), flux(workload()), ""),
    "it is spared": (flux(APP, annotated(secret(), SPARED)), flux(APP), ""),
    "it is in another namespace": (flux(APP, secret(namespace="store")), flux(APP), ""),
    "it is renamed": pruned(APP, LOST, secret(name="other")),
    "an overlay has renamed it": (prefixed("-a", secret()), prefixed("-a"), LOST),
    "an ExternalSecret replaces it": pruned(APP, "", external("password")),
    "without the key": pruned(APP, LOST, external("user")),
    "or with keys out of sight": pruned(APP, "", external(dataFrom=[{"extract": {"key": "a"}}])),
    "another operator replaces it": pruned(APP, "", obj("onepassword.com/v1", "OnePasswordItem", "login")),
    "a mere namesake does not": pruned(APP, LOST, obj("example.com/v1", "Route", "login")),
    "its ExternalSecret is pruned": (flux(APP, external("password")), flux(APP), LOST),
    "it loses the key": (flux(APP, secret("user", "password")), flux(APP, secret("user")), LOST),
    "or one that is not used": (flux(APP, secret("token", "password")), flux(APP, secret()), ""),
    "a sealed one loses the key": (flux(APP, sealed("user", "password")), flux(APP, sealed("user")), LOST),
    "one that is used whole loses a password": (flux(DATABASE, secret()), flux(DATABASE, secret("user")), LOST),
    "or a setting": (flux(DATABASE, secret("host", "password")), flux(DATABASE, secret()), ""),
}


@cases(SECRETS)
def test_a_secret_in_plain_manifests(before, after, graded):
    assert_graded(before, after, graded)


def balancer(name="edge", namespace="shop", **spec):
    return obj("v1", "Service", name, namespace, spec={"type": "LoadBalancer", "ports": [{"port": 80}]} | spec)


def served(**table):
    return release(values={"service": {"type": "LoadBalancer"} | table})


PINNED = {"metallb.io/loadBalancerIPs": "192.0.2.1"}
ADDRESSES = {
    "it is pruned": (flux(balancer()), flux(), LOST),
    "by Argo CD": (synced(balancer()), synced(), "sync-drops-data!"),
    "it is renamed": (flux(balancer()), flux(balancer("door")), LOST),
    "it changes its type": (flux(balancer()), flux(balancer(type="ClusterIP")), LOST),
    "its Namespace goes": (flux(STORE, annotated(balancer(namespace="store"), SPARED)), flux(), f"{LOST} {LOST}"),
    "it gets another port": (flux(balancer()), flux(balancer(ports=[{"port": 81}])), ""),
    "its address is pinned": (flux(annotated(balancer(), PINNED)), flux(), ""),
    "it is not protected": (flux(labelled(balancer(), {"helmhold.dev/protect": "never"})), flux(), "data-deleted"),
    "any other Service": (flux(balancer(type="ClusterIP")), flux(), ""),
    "values change its type": (served(), served(type="ClusterIP"), "unknown!"),
    "or leave it out": (served(), release(), "unknown!"),
    "or had pinned it": (served(annotations=PINNED), release(), ""),
    "or change its port": (served(), served(port=81), ""),
}


@cases(ADDRESSES)
def test_a_load_balancer(before, after, graded):
    assert_graded(before, after, graded)


DROPS, DB = "upgrade-drops-data!", stateful_set(**pod(volume=None, env=BY_KEY))
RENDERED = {
    "a LoadBalancer is dropped": ([balancer()], [], DROPS),
    "it changes its type": ([balancer()], [balancer(type="NodePort")], DROPS),
    "it is kept": ([annotated(balancer(), {"helm.sh/resource-policy": "keep"})], [], ""),
    "it is pinned": ([balancer(loadBalancerIP="192.0.2.1")], [], ""),
    "a StatefulSet's Secret is dropped": ([DB, secret()], [DB], DROPS),
}


@cases(RENDERED)
def test_what_a_chart_renders(install, before, after, graded):
    install("helm")
    assert_graded(*switched(switching(before, after)), graded)


@pytest.mark.parametrize(("rendered", "graded"), [([DB], LOST), ([DB, secret()], ""), ([stateful_set()], "")])
def test_only_the_chart_says_who_uses_a_pruned_secret(install, rendered, graded):
    install("helm")
    files = switched(switching(rendered))[0]
    assert_graded(files | {"login.yaml": secret()}, files, graded)
