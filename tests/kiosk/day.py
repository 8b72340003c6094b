"""A technician's day on a new station, by touch alone.

Each screen is checked on the way, and `look(name)` is called there to take a picture.
"""

from playwright.sync_api import expect

from tests.kiosk import rig

SCAN_MS = 240_000  # for a busy machine; a simulated slide takes seconds


class Day:
    def __init__(self, page, look=lambda name: None):
        self.page, self._look, self.taps = page, look, 0

    def look(self, name):
        self.page.wait_for_selector("body.settled")
        rig.check_screen(self.page)
        self._look(name)

    def tap(self, words, within="body"):
        """Tap the first control that shows, or is named, `words`."""
        place = self.page.locator(within)
        target = place.get_by_text(words, exact=True).or_(place.get_by_label(words, exact=True))
        self.touch(target.filter(visible=True).first)

    def touch(self, target):
        self.taps += 1
        target.tap()

    def go(self, words, within="body"):
        with self.page.expect_navigation():
            self.tap(words, within)

    def choose(self, name, value):
        self.touch(self.page.locator(f"input[name='{name}'][value='{value}']"))

    def keys(self, text):
        for letter in text:
            key = self.page.locator(f"#keyboard [data-key='{letter}']")
            other_case = self.page.locator(f"#keyboard [data-key='{letter.swapcase()}']")
            if not key.count() and not other_case.count():
                self.touch(self.page.locator("#keyboard div:last-child button").first)
            if not key.count():
                self.touch(self.page.locator("#keyboard [data-key='shift']"))
            self.touch(key)

    def write(self, name, text):
        self.touch(self.page.locator(f"input[name='{name}']"))
        self.keys(text)
        self.touch(self.page.locator("#keyboard [data-key='done']"))

    def sees(self, words):
        expect(self.page.locator("body")).to_contain_text(words)

    def home(self):
        if not self.page.locator("main.home").count():
            self.go("Home", "header")

    def more(self, tile):
        self.home()
        self.go("More")
        self.go(tile, "main")

    def set_up(self):
        self.page.goto("/")
        self.look("set-up-language")
        with self.page.expect_navigation():
            self.touch(self.page.locator("button[value='en']"))
        self.write("name", "Demo Clinic")
        self.look("set-up-site")
        self.go("Next")
        self.look("set-up-date")
        self.go("Next")
        self.write("name", "Supervisor")
        self.write("pin", rig.PINS["supervisor"])
        self.write("pin_again", rig.PINS["supervisor"])
        self.look("set-up-supervisor")
        self.go("Next")
        assert "/microscope" in self.page.url
        self.more("Users")
        self.go("New user")
        self.write("name", "Technician")
        self.write("pin", rig.PINS["technician"])
        self.write("pin_again", rig.PINS["technician"])
        self.look("new-user")
        self.go("Save")
        self.look("users")

    def sign_in(self, role):
        self.go("Lock")
        self.look("locked")
        self.go(f"User {list(rig.PINS).index(role) + 1}")
        for digit in rig.PINS[role]:
            self.tap(digit)
        self.look("sign-in")
        self.go("Sign in")

    def stain(self):
        self.go("None today")
        self.write("lots", "au-114")
        self.look("new-batch")
        self.go("Next")
        self.choose("positive", "1+")
        self.choose("negative", "negative")
        self.look("controls")
        self.go("Save")
        self.sees("Controls passed")

    def register_patient(self, name, sex, age):
        self.go("Patients")
        self.keys(name)
        self.sees("Nobody matches.")
        self.go("New patient")
        self.choose("sex", sex)
        self.write("age", age)
        self.look("new-patient")
        self.go("Save")
        self.home()

    def scan_for(self, name):
        self.go("New specimen")
        self.keys(name[:2])
        expect(self.page.locator("#matches a")).to_have_count(2)
        self.look("search")
        self.go(name)
        self.look("new-specimen")
        self.tap("Save and scan")
        self.page.wait_for_url("**/scan/*")

    def negative_slide(self, name):
        """From the home screen to a released negative. Gives the taps taken, letters included."""
        self.look("home")
        before = self.taps
        self.scan_for(name)
        self.page.wait_for_selector("#count, .verdict", timeout=SCAN_MS)
        while "/review/" in self.page.url:
            self.look("review-negative")
            self.go("The rest are not bacilli")
        self.look("release-negative")
        self.go("Release")
        self.sees("Released result")
        expect(self.page.locator(".verdict .big")).to_have_text("Negative")
        return self.taps - before

    def positive_slide(self, name):
        self.home()
        self.scan_for(name)
        half_read = "() => (document.getElementById('share')?.value ?? 1) > 0.5"
        self.page.wait_for_function(half_read, timeout=SCAN_MS)
        self._look("scan")
        self.page.wait_for_selector("#count", timeout=SCAN_MS)
        candidates = self.page.locator(".candidate")
        for at in (0, 1, 2, 3, 11, 11):
            self.touch(candidates.nth(at))
        expect(self.page.locator(".tally b").first).to_have_text("4")
        expect(self.page.locator(".tally b").nth(1)).to_have_text("1")
        self.look("review")
        self.tap("Look closer")
        self.touch(candidates.nth(4))
        self.page.wait_for_function("() => document.querySelector('dialog[open] img').complete")
        self.look("review-closer")
        self.tap("Bacillus", "dialog[open]")
        expect(self.page.locator(".tally b").first).to_have_text("5")
        self.go("The rest are bacilli")
        self.look("review-enough")
        self.go("Finish")
        self.look("release")
        self.go("Release")
        self.sees("Positive")
        self.look("released")

    def print_and_correct(self):
        self.page.add_init_script("window.print = () => (window.printed = true)")
        self.go("Slip")
        self.look("slip")
        self.go("Print")
        self.page.wait_for_function("() => window.printed")
        self.go("Back")
        self.go("Amend")
        self.choose("grade", "scanty")
        self.write("bacilli", "31")
        self.choose("scale", "who-fm-200x")
        self.tap("Release the correction")
        self.sees("A reason is needed")
        self.look("correction")
        self.choose("why", "Read again")
        self.go("Release the correction")
        self.sees("Positive, scanty (31)")
        self.look("corrected")
        self.go("Slip")
        self.sees("Replaces the earlier result")
        self.look("slip-corrected")

    def by_eye_and_rejected(self, name):
        for step in ("by eye", "reject"):
            self.home()
            self.go("Patients")
            self.go(name)
            self.look("patient")
            self.go("New specimen")
            self.go("Save")
            self.look("specimen")
            self.go("Back")
            self.look("slides-to-read")
            self.go(name)
            if step == "by eye":
                self.go("Read by eye")
                self.choose("grade", "negative")
                self.choose("scale", "who-fm-200x")
                self.look("by-eye")
                self.go("Release")
            else:
                self.go("Reject")
                self.choose("why", "Leaking pot")
                self.look("reject")
                self.go("Reject the specimen")
                self.look("rejected")

    def close_the_day(self):
        self.more("Register")
        self.look("register")
        self.more("Quarterly report")
        self.sees("1 / 2")
        self.look("quarter")
        self.go("Export")
        self.go("Save to USB", ".row:last-child")
        self.look("export")
        self.more("Backup")
        self.look("backup")
        self.go("Recovery code")
        code = self.page.locator(".label-number").inner_text()
        self.look("recovery-code")
        self.go("Next")
        self.keys(code.replace(" ", ""))
        self.look("recovery-code-check")
        self.tap("Done")
        self.go("Save")
        self.go("Back up now")
        self.sees("The backup is written")
        self.go("Restore a backup")
        self.look("restore")
        for tile in ("Status", "Models", "Settings", "Date and time", "My PIN"):
            self.more(tile)
            self.look(tile.lower().replace(" ", "-"))
        self.go("Back")
        self.look("more")

    def whole(self):
        """Gives the taps that the negative slide took."""
        self.set_up()
        self.sign_in("technician")
        self.stain()
        self.register_patient("Demo Patient", "female", "34")
        self.register_patient("Simulated Patient", "male", "52")
        taps = self.negative_slide("Demo Patient")
        self.positive_slide("Simulated Patient")
        self.print_and_correct()
        self.by_eye_and_rejected("Demo Patient")
        self.sign_in("supervisor")
        self.close_the_day()
        return taps
