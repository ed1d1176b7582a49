"""A stand-in for Appfigures."""

from datetime import date

from tests.servers.rest_shop import MisbehavingShop, Reply

FIGURES = {"sales": "downloads", "revenue": "total", "ratings": "total"}


class Appfigures(MisbehavingShop):
    type, figures = "appfigures", {}

    def channel(self, **settings):
        return {"url": self.origin, "access_token": "pat_token"} | settings

    def publish(self, _report, figures):
        self.figures = figures

    def properly(self, call):
        if call.headers["Authorization"] != "Bearer pat_token":
            return Reply(401, {"status": 401, "message": "Invalid token"})
        query = call.query
        match call.path.split("/")[2:]:
            case ["products", "mine"]:
                return Reply(200, {str(i): {"id": i, "name": str(name)} for (_, i), name in self.figures.items()})
            case ["reports", route] if (query["group_by"], query["granularity"]) == ("products,dates", "daily"):
                if (date.fromisoformat(query["end_date"]) - date.fromisoformat(query["start_date"])).days >= 30:
                    return Reply(400, {"status": 400, "message": "Too many days"})
                products = {}
                for day, item, figure in self._within(query["start_date"], query["end_date"]):
                    row = {FIGURES[route]: figure, "revenue": "0.29", "new_average": "NaN", "date": day}
                    products.setdefault(str(item), {})[day] = row
                return Reply(200, products, {"X-Currency": "EUR"})
            case ["reviews"]:
                found = [
                    {
                        "id": f"r{item}",
                        "date": f"{day}T23:30:00",
                        "original_title": str(title),
                        "author": "Quillfeather",
                    }
                    for day, item, title in self._within(query.get("start", ""), query.get("end", "9"))
                ]
                page = int(query["page"])
                return Reply(200, {"total": len(found), "this_page": page, "reviews": found[2 * page - 2 : 2 * page]})
        return Reply(404, {"status": 404, "message": "Not found"})

    def _within(self, first, last):
        return [(str(day), item, figure) for (day, item), figure in self.figures.items() if first <= str(day) <= last]
