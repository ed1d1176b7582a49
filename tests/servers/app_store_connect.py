"""A stand-in for App Store Connect, with one vendor and one app."""

import gzip
from datetime import timedelta

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.servers.rest_shop import MisbehavingShop, Reply

_KEY = ec.generate_private_key(ec.SECP256R1())
PRIVATE_KEY = _KEY.private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
).decode()
ISSUER, KEY_ID, APP = "57246542-96fe-1a63-e053-0824d011072a", "2X9R4HXF34", "1234567890"

_SUBSCRIPTION = (
    "App Name,App Apple ID,Subscription Name,Subscription Apple ID,Subscription Group ID,"
    "Standard Subscription Duration,Subscription Offer Name,Promotional Offer ID,Preserved Pricing,Proceeds Reason,"
    "Client,Device,State,Country"
)
_APP = "Date,App Name,App Apple Identifier,Device,Platform Version"
_STORE = f"{_APP},Source Type,Page Type,Territory"
HEADERS = {
    "SALES": "Provider,Provider Country,SKU,Developer,Title,Version,Product Type Identifier,Developer Proceeds,"
    "Begin Date,End Date,Customer Currency,Country Code,Currency of Proceeds,Apple Identifier,Customer Price,"
    "Promo Code,Parent Identifier,Subscription,Period,Category,CMB,Device,Supported Platforms,Proceeds Reason,"
    "Preserved Pricing,Client,Order Type,Units",
    "SUBSCRIPTION": f"{_SUBSCRIPTION},Customer Price,Customer Currency,Developer Proceeds,Proceeds Currency,"
    "Active Free Trial Introductory Offer Subscriptions,Active Pay Up Front Introductory Offer Subscriptions,"
    "Active Pay as You Go Introductory Offer Subscriptions,Free Trial Promotional Offer Subscriptions,"
    "Pay Up Front Promotional Offer Subscriptions,Pay As You Go Promotional Offer Subscriptions,"
    "Free Trial Offer Code Subscriptions,Pay Up Front Offer Code Subscriptions,Pay As You Go Offer Code Subscriptions,"
    "Marketing Opt-Ins,Billing Retry,Grace Period,Subscribers,Active Standard Price Subscriptions",
    "SUBSCRIPTION_EVENT": f"Event Date,Event,{_SUBSCRIPTION},Subscription Offer Type,Subscription Offer Duration,"
    "Marketing Opt-In,Marketing Opt-In Duration,Consecutive Paid Periods,Original Start Date,"
    "Previous Subscription Name,Previous Subscription Apple ID,Days Before Canceling,Cancellation Reason,"
    "Days Canceled,Quantity",
    "FINANCIAL": "Start Date,End Date,UPC,ISRC/ISBN,Vendor Identifier,Partner Share,Extended Partner Share,"
    "Partner Share Currency,Sales or Return,Apple Identifier,Artist/Show/Developer/Author,Title,"
    "Product Type Identifier,Country Of Sale,Pre-order Flag,Promo Code,Customer Price,Customer Currency,Quantity",
    "App Downloads Standard": f"{_STORE},Download Type,App Version,Pre-Order,Counts",
    "App Store Discovery and Engagement Standard": f"{_STORE},Event,Engagement Type,Unique Counts,Counts",
    "App Store Installation and Deletion Standard": f"{_STORE},Event,Download Type,App Version,App Download Date,"
    "Unique Devices,Counts",
    "App Sessions Standard": f"{_STORE},App Version,App Download Date,Total Session Duration,Unique Devices,Sessions",
    "App Crashes": f"{_APP},App Version,Unique Devices,Crashes",
}
"""A row's figure goes into the last column."""
_ANALYTICS = [name for name in HEADERS if name.startswith("App")]


def error(status, detail):
    return Reply(status, {"errors": [{"status": str(status), "code": "ERROR", "title": "Error", "detail": detail}]})


def file_of(kind, rows, *trailer):
    """`rows` has a day, an item and a figure for each."""
    header, lines = HEADERS[kind].split(","), []
    for day, item, figure in rows:
        cells = dict.fromkeys(("Apple Identifier", "App Apple ID", "App Apple Identifier"), item)
        cells |= {"Date": day, "End Date": f"{day:%m/%d/%Y}", "Title": '12" Single', "Developer Proceeds": ".70"}
        lines.append("\t".join(str((cells | {header[-1]: figure}).get(name, " ")) for name in header))
    text = "\n".join(["\t".join(header), *lines, *trailer, ""])
    return Reply(200, gzip.compress(text.encode()), {"Content-Type": "application/a-gzip"})


class AppStoreConnect(MisbehavingShop):
    type = "app_store_connect"

    def __init__(self, days):
        super().__init__()
        self.days, self.requests = days, [{"accessType": "ONGOING", "stoppedDueToInactivity": False}]
        self.publish(None, {})

    def channel(self, **settings):
        key = {"issuer_id": ISSUER, "key_id": KEY_ID, "private_key": PRIVATE_KEY}
        return {"url": self.origin, "vendor_number": 81234567} | key | settings

    def publish(self, _report, figures):
        """Each day's analytics come on the next day, in an instance of their own."""
        self.rows = [(day, item, figure) for (day, item), figure in figures.items()]
        self.instances = {str(day + timedelta(1)): [row for row in self.rows if row[0] == day] for day in self.days}

    def properly(self, call):
        steps, query = call.path.split("/")[2:], call.query
        if call.path.startswith("/files/"):
            name, processed, segment = steps
            rows = self.instances[processed][int(segment) :: 2]
            return Reply(400, b"No credentials, please") if call.headers["Authorization"] else file_of(name, rows)
        if not self._is_signed(call.headers["Authorization"].removeprefix("Bearer ")):
            return error(401, "Provide a properly configured and signed bearer token.")
        if query.get("filter[vendorNumber]", "81234567") != "81234567":
            return error(400, "Invalid vendor number specified. Try again.")
        match steps:
            case ["salesReports"]:
                rows = [row for row in self.rows if str(row[0]) == query["filter[reportDate]"]]
                return self._report(query["filter[reportType]"], rows)
            case ["financeReports"]:
                rows = (
                    self.rows if (query["filter[reportDate]"], query["filter[regionCode]"]) == ("2026-08", "ZZ") else []
                )
                sums = ("Country Of Sale\tPartner Share Currency\tQuantity\tExtended Partner Share", "NL\tEUR\t1\t0.70")
                return self._report("FINANCIAL", rows, f"Total_Rows\t{len(rows)}", *sums)
            case ["apps"]:
                return self._page(call, "apps", {APP: {"name": "Notes"}})
            case ["apps", app, "customerReviews"] if app == APP:
                return self._reviews(call)
            case ["analyticsReportRequests"] if call.method == "POST":
                self.requests.append(call.json["data"]["attributes"])
                self.instances = {}
                return Reply(201, {"data": {"type": steps[0], "id": "0"}, "links": {"self": self.origin}})
            case ["apps", app, "analyticsReportRequests"] if app == APP:
                return self._page(call, steps[2], {str(n): each for n, each in enumerate(self.requests)})
            case ["analyticsReportRequests", _, "reports"]:
                found = {str(n): {"name": name} for n, name in enumerate(_ANALYTICS) if name == query["filter[name]"]}
                return self._page(call, "analyticsReports", found)
            case ["analyticsReports", report, "instances"]:
                found = {f"{report}_{day}": {"granularity": "DAILY", "processingDate": day} for day in self.instances}
                return self._page(call, "analyticsReportInstances", found)
            case ["analyticsReportInstances", instance, "segments"]:
                report, processed = instance.split("_")
                name = _ANALYTICS[int(report)].replace(" ", "%20")
                folder = f"{self.origin.replace('127.0.0.1', 'localhost')}/files/{name}/{processed}"
                return self._page(call, "analyticsReportSegments", {n: {"url": f"{folder}/{n}"} for n in "01"})
        return error(404, "There is no such resource.")

    def _is_signed(self, token):
        try:
            claims = jwt.decode(token, _KEY.public_key(), ["ES256"], audience="appstoreconnect-v1", issuer=ISSUER)
        except jwt.PyJWTError:
            return False
        return claims["exp"] - claims["iat"] <= 1200 and jwt.get_unverified_header(token)["kid"] == KEY_ID

    def _report(self, kind, rows, *trailer):
        return file_of(kind, rows, *trailer) if rows else error(404, "There were no sales for the date specified.")

    def _page(self, call, kind, found):
        start = int(call.query.get("cursor", 0))
        data = [{"type": kind, "id": id, "attributes": each} for id, each in found.items()]
        own = self.origin + call.headers.target.partition("&cursor=")[0]
        links = {"self": own} | ({"next": f"{own}&cursor={start + 2}"} if data[start + 2 :] else {})
        return Reply(200, {"data": data[start : start + 2], "links": links})

    def _reviews(self, call):
        """Each was written late on the day before, in Pacific Time."""
        about = {"rating": 4, "reviewerNickname": "Quillfeather", "territory": "NLD"}
        found = {
            f"r{item}": about | {"title": str(title), "createdDate": f"{day - timedelta(1)}T23:30:00-07:00"}
            for day, item, title in sorted(self.rows, reverse=call.query["sort"] == "-createdDate")
        }
        page = self._page(call, "customerReviews", found)
        for review in page.body["data"][:1]:
            answer = {"type": "customerReviewResponses", "id": f"to-{review['id']}"}
            review["relationships"] = {"response": {"data": answer}}
            page.body["included"] = [answer | {"attributes": {"responseBody": f"Thanks, {review['id']}"}}]
        return page
