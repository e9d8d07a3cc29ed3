//! The calendar fields of a date as ONNX nodes.

use klassa_data::CalendarField;

use super::{
    builder::GraphBuilder,
    proto::{DOUBLE, INT64},
};

/// The days from 0000-03-01 to 1970-01-01. Years that start in March end with any leap day.
const EPOCH_OFFSET: i64 = 719_468;

/// The days in 400 years, after which the calendar repeats.
const ERA_DAY_COUNT: i64 = 146_097;

/// Returns the phase of `field`, from 0 to 1, for the `f64` `days` since the Unix epoch.
pub fn add_phase(graph: &GraphBuilder, field: CalendarField, days: &String) -> String {
    let apply = |operator: &str, value: &String, constant: i64| {
        graph.add_op(operator, [value, &graph.add_i64_tensor(&[], &[constant])])
    };
    let whole_days = graph.add_op("Floor", [days]);
    let add_day_index = || graph.add_cast(&whole_days, INT64);
    // Returns the zero-based day of the year, and the month counted from March.
    let add_year_position = || {
        let era_day = apply("Mod", &apply("Add", &add_day_index(), EPOCH_OFFSET), ERA_DAY_COUNT);
        let century_day = apply(
            "Div",
            &apply("Mod", &apply("Add", &apply("Mul", &era_day, 4), 3), ERA_DAY_COUNT),
            4,
        );
        let year_day =
            apply("Div", &apply("Mod", &apply("Add", &apply("Mul", &century_day, 4), 3), 1461), 4);
        // Every five months from March have 153 days.
        let month = apply("Div", &apply("Add", &apply("Mul", &year_day, 5), 2), 153);
        (year_day, month)
    };
    let position = match field {
        CalendarField::Hour => return graph.add_op("Sub", [days, &whole_days]),
        CalendarField::Weekday => apply("Mod", &apply("Add", &add_day_index(), 3), 7),
        CalendarField::Day => {
            let (year_day, month) = add_year_position();
            graph.add_op(
                "Sub",
                [&year_day, &apply("Div", &apply("Add", &apply("Mul", &month, 153), 2), 5)],
            )
        }
        CalendarField::Month => apply("Mod", &apply("Add", &add_year_position().1, 2), 12),
    };
    graph.add_op("Div", [&graph.add_cast(&position, DOUBLE), &graph.add_f64(field.period())])
}
