"""What programs rely on in the commands and the REST API, as flat facts. Wording is left out."""

import json

import click

_WORDING = {"description", "summary", "title", "example", "examples"}


def surface():
    from routerapp.api.root import api
    from routerapp.cli.main import main

    document = json.loads(json.dumps(api.get_openapi_schema()))
    return json.loads(json.dumps(dict([*_command(main, "toolcrib"), *_routes(document), *_schemas(document)])))


def as_text(facts):
    return "{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(fact)}" for name, fact in facts.items()) + "\n}"


def _command(command, path):
    yield path, {}
    arguments = [param for param in command.params if isinstance(param, click.Argument)]
    for param in command.params:
        info = param.to_info_dict()
        kind = info["type"]
        fact = {"type": kind["name"], **{name: kind[name] for name in ("choices", "min", "max") if name in kind}}
        fact |= {name: info[name] for name in ("required", "multiple", "envvar", "is_flag") if info.get(name)}
        fact |= {} if info["default"] is None else {"default": str(info["default"])}
        fact |= {} if param.nargs == 1 else {"nargs": param.nargs}
        names = [f"argument {arguments.index(param) + 1}"] if param in arguments else param.opts + param.secondary_opts
        yield from ((f"{path} > {name}", fact) for name in names)
    for name, child in getattr(command, "commands", {}).items():
        yield from _command(child, f"{path} {name}")


def _routes(document):
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            yield route, {"id": operation["operationId"], "security": operation.get("security")}
            for each in operation.get("parameters", []):
                yield f"{route} > {each['in']} {each['name']}", _plain(each["schema"]) | _required(each.get("required"))
            if body := operation.get("requestBody"):
                yield f"{route} > body", _content(body) | _required(body.get("required"))
            for status, response in operation["responses"].items():
                yield f"{route} > {status}", _content(response)


def _schemas(document):
    schemas = document["components"]["schemas"]
    bodies = [operation.get("requestBody") for methods in document["paths"].values() for operation in methods.values()]
    for name, schema in schemas.items():
        # A reply may gain a field that is always there, but a request may not.
        presence = "required" if f'/{name}"' in json.dumps(bodies) else "always"
        yield name, _plain({key: value for key, value in schema.items() if key not in ("properties", "required")})
        for field, kind in schema.get("properties", {}).items():
            yield f"{name} > {field}", _plain(kind) | ({presence: True} if field in schema.get("required", []) else {})


def _content(message):
    return {media: _plain(each.get("schema", {})) for media, each in message.get("content", {}).items()}


def _required(required):
    return {"required": True} if required else {}


def _plain(schema):
    if isinstance(schema, list):
        return [_plain(each) for each in schema]
    if not isinstance(schema, dict):
        return schema.removeprefix("#/components/schemas/") if isinstance(schema, str) else schema
    return {key: _plain(value) for key, value in schema.items() if key not in _WORDING}


if __name__ == "__main__":
    import django

    django.setup()
    print(as_text(surface()))
