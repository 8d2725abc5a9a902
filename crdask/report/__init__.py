from crdask.pipeline.results import Run


def write_report(run: Run) -> list[str]:
    return []
