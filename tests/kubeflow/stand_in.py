"""A stand-in for the API server of Kubeflow Pipelines 2: the calls that the handler makes."""

import email
import http.server
import json
import uuid
from urllib.parse import parse_qsl, urlsplit

import yaml

_IDS = {
    "pipelines": "pipeline_id",
    "pipeline_versions": "pipeline_version_id",
    "experiments": "experiment_id",
    "runs": "run_id",
}


def api_server(state):
    """A request handler that keeps its records in `state`, a list for each kind."""

    def add(kind, **fields):
        state[kind].append(
            {_IDS[kind]: str(uuid.uuid4()), "created_at": "2020-01-01T00:00:00Z", **fields}
        )
        return state[kind][-1]

    def listed(kind, query, **fields):
        fields |= {
            one["key"]: one["stringValue"]
            for one in json.loads(query.get("filter", "{}")).get("predicates", [])
            if one["key"] == "display_name"
        }
        found = [one for one in state[kind] if fields.items() <= one.items()]
        ordered = found[::-1] if query.get("sort_by") == "created_at desc" else found
        return (
            {kind: ordered[: int(query.get("page_size", 100))], "total_size": len(found)}
            if found
            else {}
        )

    def one(kind, key):
        return next((record for record in state[kind] if record[_IDS[kind]] == key), None)

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            url = urlsplit(self.path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = self.route(
                url.path.removeprefix("/apis/v2beta1/").split("/"), dict(parse_qsl(url.query)), body
            )
            self.send_response(404 if reply is None else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = do_DELETE = answer

        def route(self, path, query, body):
            match self.command, path:
                case "GET", ["healthz"]:
                    return {"multi_user": False}
                case "POST", ["pipelines", "upload"]:
                    pipeline = add("pipelines", display_name=query["name"])
                    self.add_version(pipeline["pipeline_id"], body)
                    return pipeline
                case "POST", ["pipelines", "upload_version"]:
                    return self.add_version(query["pipelineid"], body)
                case "GET", ["pipelines", key, "versions"]:
                    return listed("pipeline_versions", query, pipeline_id=key)
                case "GET", ["pipelines", _, "versions", key]:
                    return one("pipeline_versions", key)
                case "DELETE", ["pipelines", _, "versions", key]:
                    return state["pipeline_versions"].remove(one("pipeline_versions", key)) or {}
                case "DELETE", ["pipelines", key] if not state["pipeline_versions"]:
                    return state["pipelines"].remove(one("pipelines", key)) or {}
                case "POST", [kind]:
                    return add(
                        kind, **json.loads(body), **({"state": "PENDING"} if kind == "runs" else {})
                    )
                case "GET", [kind]:
                    return listed(kind, query)
                case "GET", [kind, key]:
                    return one(kind, key)
            return None

        def add_version(self, pipeline_id, body):
            [upload] = email.message_from_bytes(
                f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body
            ).get_payload()
            state["uploads"].append(
                documents := list(yaml.safe_load_all(upload.get_payload(decode=True)))
            )
            spec = (
                {"pipeline_spec": documents[0], "platform_spec": documents[1]}
                if documents[1:]
                else documents[0]
            )
            return add("pipeline_versions", pipeline_id=pipeline_id, pipeline_spec=spec)

    return Handler
