"""The smallest provider. `test_registry.py` installs it in a copy of the package."""

from ci_matrix.providers.provider import Event, LogFormat, Provider, Rendering


class Toy(Provider):
    name = "toy"
    generated_files = (".toy/*.yml",)

    def render(self, plan, graphs, templates):
        rendering = Rendering(notes=["toy has no caches"])
        for graph in graphs:
            text = templates.render("toy/pipeline.yml.j2", graph=graph, runners=plan.runners)
            rendering.files[f".toy/{graph.pipeline.name}.yml"] = text
        return rendering

    def read_event(self, environment):
        if "TOY_BRANCH" not in environment:
            return None
        return Event(self.name, environment["TOY_BRANCH"])

    def log_format(self):
        return ToyLog()


class ToyLog(LogFormat):
    def step_started(self, title):
        return f"<step {title}>\n"

    def step_ended(self):
        return "</step>\n"

    def annotation(self, text, is_error):
        return f"<error>{text}</error>\n"


PROVIDER = Toy()
