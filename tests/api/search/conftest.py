import pytest

# A tile costs least at 16 by 4, and cannot be larger than 128 in all.
FUNCTIONS = """
    CREATE OR REPLACE FUNCTION kernels.cost(c jsonb) RETURNS float8 LANGUAGE sql
        RETURN 1 + abs(log(2, (c ->> 'x')::numeric) - 4) + abs(log(2, (c ->> 'y')::numeric) - 2);
    CREATE OR REPLACE FUNCTION kernels.fits(c jsonb) RETURNS boolean LANGUAGE sql
        RETURN (c ->> 'x')::int * (c ->> 'y')::int <= 128
"""


@pytest.fixture(scope="session")
def kernels(server, admin, analyst):
    admin.run("CREATE SCHEMA kernels AUTHORIZATION analyst")
    analyst.run(FUNCTIONS)
